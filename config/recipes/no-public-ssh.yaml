# No SSH from the internet, on any node, whoever opens it.

owner: platform
clusters: [prod]
discovery: {nodes: all}
policies:
  no-public-ssh:
    type: ingress
    ports: 22
    allow_only: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16]
    enforce: true
rules:
  ssh:
    node_group: all
    description: SSH from the VPN
    type: ingress
    protocol: tcp
    ports: 22
    cidr_blocks: 10.60.192.0/28
