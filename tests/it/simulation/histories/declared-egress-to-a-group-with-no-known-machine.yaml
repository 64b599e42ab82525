# Some interfaces reach a group's machines only by the default egress. A narrower network may not cover them.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["new-open", "new"]}}
  - {"configure": {"owner": "alpha", "settings": {"every_kind": true, "exclusive": {"ingress": true, "egress": true, "shared": true}}}}
  - {"declare": {"owner": "alpha", "name": "r2", "rule": {"node_group": "all", "traffic": "egress all", "peers": ["10.0.0.0/8"]}}}
  - {"declare": {"owner": "alpha", "name": "r3", "rule": {"node_group": "default", "traffic": "egress all", "peers": ["sg-a99"]}}}
  - {"add_node": {"cluster": "prod", "pool": "default", "pods": ["cluster/prod"]}}
