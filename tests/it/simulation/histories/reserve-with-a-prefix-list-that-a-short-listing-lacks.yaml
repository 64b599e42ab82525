# A prefix list that EC2 did not show counted as one slot, so a team's rule took one of the reserve.
world: {}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default"}}
  - {"create_node_group": {"cluster": "prod", "name": "db", "remote_access": true}}
  - {"declare": {"owner": "alpha", "name": "r0", "rule": {"node_group": "all", "traffic": "ingress tcp 10250", "peers": ["pl-0ff1ce"]}}}
  - {"configure": {"owner": "alpha", "settings": {"every_kind": true, "reserve": 57}}}
  - {"set_bounds": {"owner": "alpha", "team": "shop", "bounds": {"node_groups": ["default", "db", "web-*"], "security_groups": ["sg-da7a"], "networks": ["10.1.0.0/16"], "last_port": 65535, "max_rules": 2}}}
  - {"connect": {"owner": "alpha", "team": "shop", "name": "c1", "connection": {"from": {"securityGroup": "sg-da7a"}, "to": {"nodeGroup": "db"}, "protocol": "tcp", "ports": [10250,10250]}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"start": {"owner": "alpha", "command": "converge", "daemon_turns": 352, "faults": {"errors": 4, "lies": 10}, "dice": 70}}
