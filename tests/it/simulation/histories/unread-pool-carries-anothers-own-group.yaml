# A policy's pool is at zero, shares another pool's own group, and cannot be read.
world: {}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "db", "template": ["nodes/prod", "new-open"]}}
  - {"set_node_pool": {"pool": "karpenter/spot", "has_label": true, "groups": ["nodes/prod", "own/prod/db"]}}
  - {"configure": {"owner": "alpha", "settings": {"every_kind": true, "webhooks": "open", "policy": {"ports": 5432, "labels": {"tier": "data"}}}}}
  - {"declare": {"owner": "alpha", "name": "r0", "rule": {"node_group": "all", "traffic": "ingress tcp 5432", "peers": ["self"]}}}
  - {"start": {"owner": "alpha", "command": "converge", "faults": {"outage": "kubernetes"}}}
