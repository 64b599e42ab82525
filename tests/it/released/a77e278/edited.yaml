owner: data
clusters: [console]
attach: true
limits: {max_revokes: 0}
rules:
  ssh: {node_group: all, type: ingress, protocol: tcp, ports: 22, cidr_blocks: 10.60.192.0/28}
  old: {node_group: db, type: ingress, protocol: tcp, ports: 6000, cidr_blocks: 10.4.0.0/16}
  kafka: {node_group: web, type: ingress, protocol: tcp, ports: 9093, source_node_group: batch}
  metrics: {node_group: batch, allow_shared: true, type: ingress, protocol: tcp, ports: 9100, cidr_blocks: 10.3.0.0/16, description: exporter}
  typo: {node_group: dbb, type: ingress, protocol: udp, ports: 1, cidr_blocks: 10.3.0.0/16}
