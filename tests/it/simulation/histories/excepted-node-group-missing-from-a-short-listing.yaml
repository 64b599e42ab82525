# The first read of the pass must not vouch for the name afterwards.
world: {"rules_per_group": 7, "groups_per_interface": 3, "ipv6": true, "module": true}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["nodes/prod", "sg-ba5e", "sg-c0330"]}}
  - {"create_node_group": {"cluster": "prod", "name": "db", "template": ["nodes/prod"]}}
  - {"create_node_group": {"cluster": "prod", "name": "web-a", "template": ["new", "sg-ba5e"]}}
  - {"declare": {"owner": "gamma", "name": "r4", "rule": {"node_group": "all", "except": "web-a", "traffic": "egress tcp 10250", "peers": ["2001:db8::/32"], "allow_shared": true}}}
  - {"start": {"owner": "gamma", "command": "converge"}}
  - "finish"
  - {"update_node_group": {"cluster": "prod", "name": "db", "template": ["cluster/prod", "own/prod/web-a"]}}
  - {"start": {"owner": "gamma", "command": "converge", "faults": {"lost_replies": 25, "lies": 3}, "dice": 818}}
