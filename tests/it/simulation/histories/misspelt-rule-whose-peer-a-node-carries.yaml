# The declared network covers the node, and not the peer's unseen machines.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["new-open", "sg-ba5e"]}}
  - {"declare": {"owner": "beta", "name": "r0", "rule": {"node_group": "default", "traffic": "ingress tcp 22", "peers": ["10.0.0.0/8"]}}}
  - {"declare": {"owner": "beta", "name": "r2", "rule": {"node_group": "default", "traffic": "ingress tcp 22", "peers": [{"group_named": "app"}]}}}
  - {"edit_node": {"cluster": "prod", "pool": "default", "group": "sg-a99"}}
  - {"start": {"owner": "beta", "command": "converge"}}
  - {"declare": {"owner": "beta", "name": "r2", "rule": {"node_group": "default", "traffic": "ingress tcp 22", "peers": [{"group_named": "app"}], "typo": "account"}}}
