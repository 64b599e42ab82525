# A rule for all nodes lands on a group that was a pool's own. The pool's equal rule still gets its attached group.
operations:
  - create_node_group: {cluster: prod, name: default, template: [cluster/prod, new-open]}
  - create_node_group: {cluster: prod, name: db, template: [cluster/prod, own/prod/default]}
  - configure: {owner: alpha, settings: {attach: true}}
  - declare: {owner: alpha, name: dns, rule: {node_group: default, traffic: egress udp 53, peers: [192.0.2.7/32]}}
  - declare: {owner: alpha, name: for-all, rule: {node_group: all, traffic: egress udp 53, peers: [192.0.2.7/32]}}
