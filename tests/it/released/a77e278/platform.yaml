owner: platform
clusters: [console, module]
exclusive: {ingress: true, cluster: console}
policies:
  private: {type: ingress, ports: 5432, allow_only: 10.0.0.0/8}
rules:
  ssh: {node_group: all, type: ingress, protocol: tcp, ports: 22, cidr_blocks: 10.60.192.0/28, description: SSH}
  mesh: {node_group: all, cluster: module, type: ingress, protocol: udp, ports: 7946, self: true}
  postgres: {node_group: db, type: ingress, protocol: tcp, ports: 5432, cidr_blocks: 10.1.0.0/16}
  replicas: {node_group: default, cluster: console, type: ingress, protocol: tcp, ports: 5433, source_node_group: db}
  web: {node_group: web, allow_shared: true, type: ingress, protocol: tcp, ports: 8080, cidr_blocks: 10.2.0.0/16}
  vendor: {node_group: db, type: egress, protocol: tcp, ports: 9000, cidr_blocks: 192.0.2.7, expires: 2099-01-31}
