# An approval named this loss for one group's removals, and then let another group's cause it too.
world: {"groups_per_interface": 3, "module": true}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["nodes/prod", "new-open"]}}
  - {"create_node_group": {"cluster": "prod", "name": "db", "template": ["sg-c0330"]}}
  - {"create_node_group": {"cluster": "prod", "name": "web-a"}}
  - {"declare": {"owner": "alpha", "name": "r2", "rule": {"node_group": "default", "traffic": "egress all", "peers": ["cluster_group"]}}}
  - {"configure": {"owner": "beta", "settings": {"with_staging": true}}}
  - {"declare": {"owner": "beta", "name": "r0", "rule": {"node_group": "all", "traffic": "egress udp 53", "peers": ["pl-0ff1ce"], "lasts": 12}}}
  - {"wait": 1}
  - {"wait": 8}
  - {"update_node_group": {"cluster": "prod", "name": "default", "template": ["cluster/prod", "new"]}}
  - {"start": {"owner": "beta", "command": "converge", "faults": {"lost_replies": 25, "lies": 3, "empty_pages": true}, "dice": 609}}
  - {"turns": 57}
  - {"add_node": {"cluster": "prod", "pool": "karpenter/gpu", "groups": ["nodes/prod", "sg-690"], "pods": ["sg-90d5"]}}
  - {"declare": {"owner": "beta", "name": "r1", "rule": {"node_group": "default", "traffic": "ingress all", "peers": ["10.0.0.0/8", "cluster_group"], "lasts": 63}}}
  - {"start": {"owner": "beta", "command": "converge"}}
  - {"wait": 8}
  - {"wait": 40}
  - {"start": {"owner": "alpha", "command": "converge", "faults": {"lost_replies": 25, "lies": 3}, "dice": 904}}
  - {"add_node": {"cluster": "prod", "pool": "karpenter/spot", "groups": ["sg-0ffe4ed"], "pods": ["nodes/prod"]}}
  - {"wait": 8}
  - {"start": {"owner": "alpha", "command": "converge", "approves": true}}
  - {"add_node": {"cluster": "prod", "pool": "karpenter/gpu", "groups": ["sg-0ffe4ed", "sg-690"]}}
