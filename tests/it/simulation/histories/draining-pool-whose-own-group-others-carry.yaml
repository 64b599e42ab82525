# A node group's deletion fails, as other nodes carry its group. Its rule reaches them.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["new", "sg-ba5e"]}}
  - {"create_node_group": {"cluster": "prod", "name": "db", "remote_access": true}}
  - {"declare": {"owner": "alpha", "name": "r1", "rule": {"node_group": "db", "traffic": "egress all", "peers": [{"node_group": "default"}]}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - "finish"
  - {"add_node": {"cluster": "prod", "pool": "karpenter/spot", "groups": ["cluster/prod", "own/prod/db"], "pods": ["cluster/prod"]}}
  - {"delete_node_group": {"cluster": "prod", "name": "db"}}
