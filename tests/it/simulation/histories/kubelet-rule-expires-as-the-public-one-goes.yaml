# A rule from anywhere can go with no hold, so it cannot stand in for the expired one.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["cluster/prod", "own/prod/web-b"]}}
  - {"configure": {"owner": "alpha", "settings": {"every_kind": true}}}
  - {"declare": {"owner": "alpha", "name": "r1", "rule": {"node_group": "all", "traffic": "ingress all", "peers": ["10.0.0.0/8"], "lasts": 19}}}
  - {"declare": {"owner": "alpha", "name": "r2", "rule": {"node_group": "all", "traffic": "ingress tcp 10250", "peers": ["0.0.0.0/0"]}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"delete": {"owner": "alpha", "name": "r2"}}
  - {"add_node": {"cluster": "prod", "pool": "karpenter/gpu", "groups": ["sg-0ffe4ed", "sg-690"]}}
