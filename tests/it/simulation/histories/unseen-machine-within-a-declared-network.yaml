# A rule that is not in place declares a network. A machine in it passes by its group's rule, which goes.
operations:
  - {"configure": {"owner": "alpha", "settings": {"every_kind": true}}}
  - {"declare": {"owner": "alpha", "name": "r2", "rule": {"security_group": "cluster", "traffic": "ingress tcp 5432", "peers": [{"group_named": "app"}]}}}
  - {"declare": {"owner": "alpha", "name": "r3", "rule": {"node_group": "karpenter/gpu", "traffic": "ingress all", "peers": ["0.0.0.0/0"]}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"declare": {"owner": "alpha", "name": "r2", "rule": {"security_group": "cluster", "traffic": "ingress tcp 5432", "peers": ["10.0.0.0/8"]}}}
  - {"add_node": {"cluster": "prod", "pool": "karpenter/gpu", "groups": ["cluster/prod", "sg-690"], "pods": ["cluster/prod"]}}
