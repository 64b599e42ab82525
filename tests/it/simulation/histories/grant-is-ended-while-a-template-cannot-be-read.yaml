# The file declares the same rule for the node group that is in doubt.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "web-a", "template": ["new-open", "new"]}}
  - {"create_node_group": {"cluster": "staging", "name": "default", "template": ["sg-ba5e"]}}
  - {"configure": {"owner": "alpha", "settings": {"with_staging": true, "every_kind": true}}}
  - {"declare": {"owner": "alpha", "name": "r0", "rule": {"node_group": "all", "traffic": "ingress all", "peers": ["192.0.2.7/32"]}}}
  - {"start": {"owner": "alpha", "command": {"grant": {"node_group": "all", "traffic": "ingress all", "peers": ["192.0.2.7/32"], "allow_shared": true, "lasts": 95}}}}
  - {"start": {"owner": "alpha", "command": {"end_grant": {"node_group": "all", "traffic": "ingress all", "peers": ["192.0.2.7/32"], "allow_shared": true, "lasts": 95}}, "faults": {"errors": 1, "lies": 10}, "dice": 630}}
