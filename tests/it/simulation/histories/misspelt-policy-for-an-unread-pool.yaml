# A policy's cluster is misspelt, while the labels of its pool cannot be read.
world: {}
operations:
  - {"tag": {"group": "sg-690", "key": "nodegate/cluster", "value": "prod"}}
  - {"tag": {"group": "sg-690", "key": "nodegate/node-group", "value": "karpenter/gpu"}}
  - {"set_node_pool": {"pool": "karpenter/gpu", "has_label": true, "groups": ["cluster/prod", "sg-690"]}}
  - {"configure": {"owner": "alpha", "settings": {"every_kind": true, "webhooks": "guard", "policy": {"ports": 5432, "labels": {"tier": "data"}, "cluster": "prod"}, "typo": "policy_cluster"}}}
  - {"declare": {"owner": "alpha", "name": "r2", "rule": {"node_group": "karpenter/gpu", "traffic": "ingress tcp 5000-6000", "peers": ["self"]}}}
  - {"start": {"owner": "alpha", "command": "converge", "faults": {"outage": "kubernetes"}}}
