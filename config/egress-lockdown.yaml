# Replaces "all traffic to anywhere" with what a cluster needs.
#
# nodegate adds these rules first, and only then removes the default egress. Before you use it, put
# in your own networks, add a rule for whatever else your pods call, and read `nodegate plan`:
# with `--flows` it lists the connections in your flow logs that this would cut.
# It holds the removal, and prints the rule that is missing, if the nodes would lose the control
# plane, each other, or a database, endpoint or file system of this account that admits them.
# With hybrid nodes it prints the rules for their networks.
# Pods share their node's security groups, and open connections can drop when the default goes.

owner: platform
clusters: [prod]

sets:
  vpc: [10.0.0.0/16]
  # Where the nodes reach the EKS, EC2, ECR, STS and S3 APIs and your image registries. With VPC
  # endpoints for all of those, narrow this to $vpc, and add S3's prefix list to the rule `https`.
  # A CUSTOMER_ROUTED control plane also needs this for OIDC providers and outside webhooks.
  # An IPv6 cluster also needs its networks under `ipv6_cidr_blocks`.
  apis: [0.0.0.0/0]

x-egress: &egress
  node_group: all
  type: egress

rules:
  # EKS asks for at least TCP 443 and 10250, and TCP and UDP 53, to the cluster security group.
  # Pods on different nodes talk on any port, so this allows them all. `source_node_group` is for
  # nodes whose launch template leaves the cluster security group out.
  within-the-cluster:
    <<: *egress
    description: control plane, nodes and pods
    protocol: all
    source_cluster_security_group: true
    source_node_group: all

  # Nodes that share no security group, and a control plane that they reach by address.
  kubelet:
    <<: *egress
    description: kubelets
    protocol: tcp
    ports: 10250
    cidr_blocks: $vpc

  dns:
    <<: *egress
    description: DNS
    protocol: [tcp, udp]
    ports: 53
    cidr_blocks: $vpc

  https:
    <<: *egress
    description: AWS APIs and image registries
    protocol: tcp
    ports: 443
    cidr_blocks: $apis

  # The control plane sends by the cluster security group, which gets none of the rules above
  # unless some nodes have no other group.
  control-plane-to-nodes:
    security_group: cluster
    type: egress
    description: control plane, nodes and pods
    protocol: all
    source_node_group: all

  cluster-group-https:
    security_group: cluster
    type: egress
    description: AWS APIs and image registries
    protocol: tcp
    ports: 443
    cidr_blocks: $apis

exclusive:
  egress: true
  # Rules add up over all the groups that a node carries, so the default egress must go from the
  # shared groups too.
  shared: true
  # Switching this off does not bring the default egress back: declare it to go back.
  # To try it on some clusters first:
  # cluster: [staging-*]
  keep:
    - description: "break glass*"
