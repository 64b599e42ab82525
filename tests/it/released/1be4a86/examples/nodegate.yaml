# A first configuration. Try it with:
#
#   nodegate validate --config config/nodegate.yaml
#   nodegate plan --config config/nodegate.yaml

# Whose rules these are. nodegate tags each rule with it, and removes only rules that it has tagged.
owner: platform

# The EKS clusters to manage: names, or globs such as staging-*.
clusters: [prod]

# Karpenter's, Auto Mode's and self-managed nodes too. Without this, only managed node groups.
discovery: {nodes: all}

rules:
  # Every node group gets this one, also those that are created later.
  ssh:
    node_group: all
    description: SSH
    type: ingress
    protocol: tcp
    from_port: 22
    to_port: 22
    cidr_blocks: [10.60.192.0/28]

  # Only the node group named `default` gets this one.
  database:
    node_group: default
    description: app database
    type: ingress
    protocol: tcp
    ports: [5432]
    source_security_group_id: sg-12345
