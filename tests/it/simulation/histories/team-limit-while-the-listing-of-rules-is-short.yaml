# A listing that was known to be short hid a team's rules, so a new connection went over its limit.
world: {}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default"}}
  - {"set_bounds": {"owner": "alpha", "team": "pay", "bounds": {"node_groups": ["default", "db", "web-*"], "security_groups": ["sg-da7a"], "networks": ["10.1.0.0/16"], "last_port": 65535, "max_rules": 2, "allow_shared": true}}}
  - {"connect": {"owner": "alpha", "team": "pay", "name": "c1", "connection": {"from": {"nodeGroup": "default"}, "to": {"securityGroup": "sg-da7a"}, "protocol": "tcp", "ports": [5000,6000]}}}
  - {"connect": {"owner": "alpha", "team": "pay", "name": "c0", "connection": {"from": {"nodeGroup": "default"}, "to": {"nodeGroup": "default"}, "protocol": "tcp", "ports": [5000,6000]}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"configure": {"owner": "alpha", "settings": {"attach": true}}}
  - {"start": {"owner": "alpha", "command": "converge", "faults": {"lies": 3, "short_rules": true}, "dice": 440}}
  - {"tag": {"group": "sg-da7a", "key": "nodegate/allow/alpha"}}
