# The rule is someone else's, but the grant would claim it.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "remote_access": true}}
  - {"toggle_label": {"cluster": "prod", "name": "default"}}
  - {"configure": {"owner": "alpha", "settings": {"every_kind": true, "exclusive": {"ingress": true}, "policy": {"ports": 22, "labels": {"tier": "data"}, "cluster": "prod"}, "typo": "policy_cluster"}}}
  - {"start": {"owner": "alpha", "command": {"grant": {"node_group": "all", "traffic": "ingress tcp 22", "peers": ["0.0.0.0/0"], "allow_shared": true, "lasts": 85}}}}
