# Prometheus, in another cluster of the same VPC, scrapes the nodes.

owner: platform
clusters: [prod]
rules:
  node-exporter:
    node_group: all
    description: Prometheus
    type: ingress
    protocol: tcp
    ports: 9100
    source_security_group_name: monitoring-nodes
