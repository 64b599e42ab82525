# A tour of the configuration. docs/reference/configuration.md has every key.

owner: platform
clusters: [prod, staging-*]
regions: [us-east-1, eu-west-1] # without this, the region that the AWS SDK finds
interval: 1m # between the daemon's passes
paused: [staging-eu] # watched and reported, but not written to

# Read webhooks and Karpenter's pools from these clusters: see docs/guides/webhooks.md.
kubernetes:
  clusters: [prod]
  webhooks: guard # or open

# Named lists of peers. A set can use other sets.
sets:
  vpn: [10.60.192.0/28]
  admins: [$vpn, 10.60.200.7] # a bare address is one host
  monitoring: [10.70.0.0/24, "fd00:70::/64"]

# Keys that start with x- are ignored, which makes them a place for YAML anchors.
x-tcp-in: &tcp-in
  type: ingress
  protocol: tcp

rules:
  ssh:
    <<: *tcp-in
    node_group: all
    description: SSH
    ports: 22
    cidr_blocks: [$admins]

  # A set with both IPv4 and IPv6 networks stands under both keys.
  metrics:
    <<: *tcp-in
    node_group: all
    description: Prometheus
    ports: [9100, 10249-10250]
    cidr_blocks: $monitoring
    ipv6_cidr_blocks: $monitoring

  # For ICMP, from_port is the type and to_port the code.
  ping:
    node_group: all
    description: ping
    type: ingress
    protocol: icmp
    from_port: 8
    to_port: -1
    cidr_blocks: $vpn

  # From other node groups, however their security groups change.
  postgres:
    <<: *tcp-in
    node_group: db
    cluster: prod
    description: Postgres from the web tier
    ports: 5432
    source_node_group: web-*

  # Between the nodes of each node group with this Kubernetes label.
  gossip:
    node_group: all
    except: [canary]
    labels: {role: cache}
    description: cache gossip
    type: ingress
    protocol: [tcp, udp]
    ports: 7946
    self: true

  # On egress the peer is the destination.
  backups:
    node_group: db
    region: us-east-1
    description: backups to S3
    type: egress
    protocol: tcp
    ports: 443
    prefix_list_ids: pl-63a5400a

  # Access that closes by itself.
  vendor-debugging:
    <<: *tcp-in
    node_group: web-*
    cluster: staging-*
    description: vendor debugging
    ports: 8443
    source_security_group_name: vendor-bastion
    expires: 2035-01-31T18:00:00Z

limits:
  max_revokes: 5 # more removals than this from one security group wait for approval
  api_rate: 0.5 # leave half of EC2's request rate to others
