owner: data
clusters: [legacy]
attach: true
discovery: {nodes: managed}
rules:
  ssh: {node_group: all, type: ingress, protocol: tcp, ports: 22, cidr_blocks: 10.60.192.0/28}
  kafka: {node_group: web, type: ingress, protocol: tcp, ports: 9092, source_node_group: batch}
  orders: {security_group: orders-db, type: ingress, protocol: tcp, ports: 5432, source_node_group: web}
