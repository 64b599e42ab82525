# The rule is in place, but a new claim would keep it there for longer.
world: {"rules_per_group": 4, "module": true, "auto_mode": true}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["cluster/prod", "new"]}}
  - {"configure": {"owner": "alpha", "settings": {"every_kind": true}}}
  - {"declare": {"owner": "alpha", "name": "r0", "rule": {"node_group": "all", "traffic": "ingress all", "peers": [{"node_group": "default"}]}}}
  - {"toggle_label": {"cluster": "prod", "name": "default"}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"declare": {"owner": "alpha", "name": "r4", "rule": {"security_group": "cluster", "traffic": "ingress all", "peers": [{"node_group": "default"}]}}}
  - {"configure": {"owner": "alpha", "settings": {"every_kind": true, "policy": {"ports": 22, "labels": {"tier": "data"}, "cluster": "prod"}, "typo": "policy_cluster"}}}
