owner: data
clusters: [console]
attach: true
rules:
  ssh: {node_group: all, type: ingress, protocol: tcp, ports: 22, cidr_blocks: 10.60.192.0/28}
  old: {node_group: db, type: ingress, protocol: tcp, ports: 6000, cidr_blocks: 10.4.0.0/16}
  kafka: {node_group: web, type: ingress, protocol: tcp, ports: 9092, source_node_group: batch}
  metrics: {node_group: batch, allow_shared: true, type: ingress, protocol: tcp, ports: 9100, cidr_blocks: 10.3.0.0/16}
