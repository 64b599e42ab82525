# A rule for all has the same permission as a rule on the cluster group, which expires and is deleted.
operations:
  - create_node_group: {cluster: prod, name: db, template: [cluster/prod, new]}
  - declare: {owner: alpha, name: admin, rule: {node_group: all, traffic: ingress tcp 443, peers: [10.1.0.0/16]}}
  - declare: {owner: alpha, name: kubectl, rule: {security_group: cluster, traffic: ingress tcp 443, peers: [10.1.0.0/16], lasts: 60}}
  - start: {owner: alpha}
  - finish
  - wait: 120
  - delete: {owner: alpha, name: kubectl}
