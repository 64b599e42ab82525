# The group's other machines are out of sight, and their declared traffic must pass.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "remote_access": true}}
  - {"create_node_group": {"cluster": "prod", "name": "web-a"}}
  - {"declare": {"owner": "alpha", "name": "r0", "rule": {"security_group": "cluster", "traffic": "ingress all", "peers": ["sg-a99"]}}}
  - {"edit_node": {"cluster": "prod", "pool": "default", "group": "sg-a99"}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"declare": {"owner": "alpha", "name": "r0", "rule": {"security_group": "cluster", "traffic": "ingress tcp 5000-6000", "peers": ["sg-a99"]}}}
  - {"declare": {"owner": "alpha", "name": "r2", "rule": {"node_group": "web-*", "traffic": "ingress tcp 22", "peers": ["0.0.0.0/0"]}}}
