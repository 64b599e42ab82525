apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: connections.nodegate.io
spec:
  group: nodegate.io
  scope: Namespaced
  names:
    kind: Connection
    plural: connections
    singular: connection
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: From
      type: string
      jsonPath: .spec.from.*
    - name: To
      type: string
      jsonPath: .spec.to.*
    - name: Ports
      type: string
      jsonPath: .spec.ports
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Team
      type: string
      jsonPath: .status.team
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Opens traffic between a team's nodes and something else, in the security groups at both ends.
        required:
        - spec
        properties:
          spec:
            type: object
            description: The traffic to allow. At least one end is a node group. It covers every pod on those nodes.
            properties:
              from:
                type: object
                description: The end that opens the connection.
                properties:
                  nodeGroup:
                    type: string
                    description: A node group's name or a glob, such as web or karpenter/payments.
                    minLength: 1
                    maxLength: 255
                  securityGroup:
                    type: string
                    description: A security group's name or id, written as the team's bounds have it.
                    minLength: 1
                    maxLength: 255
                  cidrBlocks:
                    type: array
                    items:
                      type: string
                      maxLength: 255
                    description: IPv4 or IPv6 networks, or the platform's sets of them, such as $partners.
                    minItems: 1
                    maxItems: 100
                  prefixListNames:
                    type: array
                    items:
                      type: string
                      maxLength: 255
                    description: Prefix lists by name, such as aws/s3.
                    minItems: 1
                    maxItems: 100
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: 'size(dyn(self)) == (has(self.nodeGroup) ? 1 : 0) + (has(self.securityGroup) ? 1 : 0) + (has(self.cidrBlocks) ? 1 : 0) + (has(self.prefixListNames) ? 1 : 0)'
                  message: unknown field, or one without a value; the fields here are nodeGroup, securityGroup, cidrBlocks, prefixListNames
                minProperties: 1
                maxProperties: 1
              to:
                type: object
                description: The end that listens.
                properties:
                  nodeGroup:
                    type: string
                    description: A node group's name or a glob, such as web or karpenter/payments.
                    minLength: 1
                    maxLength: 255
                  securityGroup:
                    type: string
                    description: A security group's name or id, written as the team's bounds have it.
                    minLength: 1
                    maxLength: 255
                  cidrBlocks:
                    type: array
                    items:
                      type: string
                      maxLength: 255
                    description: IPv4 or IPv6 networks, or the platform's sets of them, such as $partners.
                    minItems: 1
                    maxItems: 100
                  prefixListNames:
                    type: array
                    items:
                      type: string
                      maxLength: 255
                    description: Prefix lists by name, such as aws/s3.
                    minItems: 1
                    maxItems: 100
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: 'size(dyn(self)) == (has(self.nodeGroup) ? 1 : 0) + (has(self.securityGroup) ? 1 : 0) + (has(self.cidrBlocks) ? 1 : 0) + (has(self.prefixListNames) ? 1 : 0)'
                  message: unknown field, or one without a value; the fields here are nodeGroup, securityGroup, cidrBlocks, prefixListNames
                minProperties: 1
                maxProperties: 1
              ports:
                type: array
                items:
                  x-kubernetes-int-or-string: true
                  minimum: 0
                  maximum: 65535
                  pattern: ^([0-9]{1,5}(-[0-9]{1,5})?|all)$
                description: Ports such as 5432, or ranges such as "8000-8099".
                minItems: 1
                maxItems: 100
              protocol:
                type: string
                enum:
                - tcp
                - udp
                - TCP
                - UDP
                description: tcp, which is the default, or udp.
              description:
                type: string
                description: Goes on the security group rules. Up to 255 of the characters that EC2 allows.
                maxLength: 255
              expires:
                type: string
                description: 'When the connection closes: a time such as 2030-01-31T18:00:00Z, or a date for its first moment in UTC.'
                minLength: 1
                maxLength: 64
                nullable: true
            required:
            - from
            - to
            - ports
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - rule: 'size(dyn(self)) == (has(self.from) ? 1 : 0) + (has(self.to) ? 1 : 0) + (has(self.ports) ? 1 : 0) + (has(self.protocol) ? 1 : 0) + (has(self.description) ? 1 : 0) + (has(self.expires) ? 1 : 0)'
              message: unknown field, or one without a value; the fields here are from, to, ports, protocol, description, expires
            - rule: has(self.from.nodeGroup) || has(self.to.nodeGroup)
              message: at least one end must be a nodeGroup
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
                format: int64
                description: The generation that the conditions are about. It is -1 until nodegate has seen the resource.
              owner:
                type: string
                description: The owner of the nodegate that wrote this.
              team:
                type: string
                description: The team that has this namespace. Empty if there is none.
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                      format: int64
                    lastTransitionTime:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                description: Ready is true while the traffic passes. Stalled is there while only a person can make it pass.
            description: What nodegate last found. Only nodegate writes it.
            default:
              observedGeneration: -1
