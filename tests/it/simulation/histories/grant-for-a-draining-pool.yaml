# A pool that is being deleted gets no rule, even where the permission is on its group already.
operations:
  - create_node_group: {cluster: prod, name: db}
  - declare: {owner: beta, name: ssh, rule: {node_group: db, allow_shared: true, traffic: ingress tcp 22, peers: [10.1.0.0/16]}}
  - start: {owner: beta}
  - finish
  - delete_node_group: {cluster: prod, name: db}
  - start: {owner: alpha, command: {grant: {node_group: db, allow_shared: true, traffic: ingress tcp 22, peers: [10.1.0.0/16], lasts: 60}}}
