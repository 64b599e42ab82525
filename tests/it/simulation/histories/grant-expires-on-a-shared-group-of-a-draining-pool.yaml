# A grant is on the cluster group. The file comes to declare the same, for a pool that is being deleted.
operations:
  - create_node_group: {cluster: prod, name: db}
  - start: {owner: alpha, command: {grant: {node_group: db, allow_shared: true, traffic: ingress tcp 22, peers: [10.1.0.0/16], lasts: 60}}}
  - finish
  - delete_node_group: {cluster: prod, name: db}
  - declare: {owner: alpha, name: ssh, rule: {node_group: db, allow_shared: true, traffic: ingress tcp 22, peers: [10.1.0.0/16]}}
  - wait: 120
  - start: {owner: alpha}
