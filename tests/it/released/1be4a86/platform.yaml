owner: platform
clusters: [prod, console]
discovery: {nodes: all}
limits: {max_grant: 700000h}
policies:
  private: {type: ingress, ports: 5432, allow_only: 10.0.0.0/8}
rules:
  ssh: {node_group: all, type: ingress, protocol: tcp, ports: 22, cidr_blocks: 10.60.192.0/28, description: SSH}
  admin: {node_group: all, cluster: console, type: ingress, protocol: tcp, ports: 443, cidr_blocks: 10.60.192.0/28}
  dns: {node_group: all, cluster: prod, type: ingress, protocol: udp, ports: 53, source_node_group: all}
  webhook: {node_group: all, cluster: prod, type: ingress, protocol: tcp, ports: 15017, source_control_plane: true}
  gpu: {node_group: karpenter/gpu, cluster: prod, type: ingress, protocol: tcp, ports: 9400, cidr_blocks: 10.70.0.0/24}
  spot: {node_group: karpenter/spot, cluster: prod, allow_shared: true, type: ingress, protocol: tcp, ports: 8080, cidr_blocks: 10.2.0.0/16}
  vendor: {node_group: db, cluster: console, type: egress, protocol: tcp, ports: 9000, cidr_blocks: 192.0.2.7, expires: 2099-01-31}
  kubectl: {security_group: cluster, type: ingress, protocol: tcp, ports: 443, cidr_blocks: 10.60.192.0/28, description: kubectl}
  audit: {security_group: cluster, cluster: prod, type: ingress, protocol: tcp, ports: 443, cidr_blocks: 198.51.100.7, expires: 2099-01-31}
  orders: {security_group: orders-db, cluster: console, type: ingress, protocol: tcp, ports: 5432, source_node_group: db}
  reports: {security_group: orders-db, cluster: prod, allow_shared: true, type: ingress, protocol: tcp, ports: 5432, source_node_group: karpenter/spot}
