# Nodes take HTTPS from anywhere, and the API server from the VPN. The VPN's network changes.
world: {module: true}
operations:
  - create_node_group: {cluster: prod, name: web-a, template: [nodes/prod]}
  - declare: {owner: alpha, name: https, rule: {node_group: all, traffic: ingress tcp 443, peers: [0.0.0.0/0]}}
  - declare: {owner: alpha, name: kubectl, rule: {security_group: cluster, traffic: ingress tcp 443, peers: [10.1.0.0/16]}}
  - start: {owner: alpha}
  - finish
  - declare: {owner: alpha, name: kubectl, rule: {security_group: cluster, traffic: ingress tcp 443, peers: [10.9.0.0/16]}}
