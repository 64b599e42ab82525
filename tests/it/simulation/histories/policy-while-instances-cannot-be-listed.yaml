# Only the list of machines shows that a policy's node group carries the cluster group.
operations:
  - {"tag": {"group": "sg-690", "key": "nodegate/cluster", "value": "prod"}}
  - {"tag": {"group": "sg-690", "key": "nodegate/node-group", "value": "karpenter/gpu"}}
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["cluster/prod", "sg-ba5e", "sg-c0330"]}}
  - {"create_node_group": {"cluster": "prod", "name": "db", "template": ["cluster/prod", "new-open"]}}
  - {"toggle_label": {"cluster": "prod", "name": "db"}}
  - {"create_node_group": {"cluster": "prod", "name": "web-a"}}
  - {"declare": {"owner": "alpha", "name": "r0", "rule": {"node_group": "web-*", "traffic": "ingress tcp 5432", "peers": ["sg-404", "192.0.2.7/32"], "allow_shared": true}}}
  - {"configure": {"owner": "beta", "settings": {"every_kind": true, "policy": {"ports": 22, "labels": {"tier": "data"}}}}}
  - {"declare": {"owner": "beta", "name": "r0", "rule": {"security_group": "sg-da7a", "traffic": "ingress tcp 5432", "peers": [{"node_group": "db"}]}}}
  - {"declare": {"owner": "beta", "name": "r1", "rule": {"node_group": "all", "traffic": "ingress tcp 22", "peers": ["10.1.0.0/16"]}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"start": {"owner": "beta", "command": "converge", "faults": {"errors": 1, "lost_replies": 25, "lies": 10}, "dice": 19}}
