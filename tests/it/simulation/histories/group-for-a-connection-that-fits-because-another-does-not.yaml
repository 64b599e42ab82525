# The group of `db` has no room outside the reserve, so `c0` is refused and `c2` takes the one rule that the team may have.
world: {}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "db", "template": ["cluster/prod", "new-open"]}}
  - {"create_node_group": {"cluster": "prod", "name": "web-a"}}
  - {"declare": {"owner": "gamma", "name": "r2", "rule": {"node_group": "all", "traffic": "egress tcp 10250", "peers": [{"node_group": "all"}]}}}
  - {"configure": {"owner": "alpha", "settings": {"attach": true, "every_kind": true, "reserve": 57}}}
  - {"set_bounds": {"owner": "alpha", "team": "shop", "bounds": {"node_groups": ["*"], "security_groups": ["sg-da7a"], "networks": ["10.0.0.0/8", "10.1.0.0/16", "192.0.2.7/32", "2001:db8::/32"], "last_port": 5432, "max_rules": 1}}}
  - {"connect": {"owner": "alpha", "team": "shop", "name": "c2", "connection": {"from": {"securityGroup": "sg-da7a"}, "to": {"nodeGroup": "web-*"}, "protocol": "tcp", "ports": [5432,5432]}}}
  - {"connect": {"owner": "alpha", "team": "shop", "name": "c0", "connection": {"from": {"nodeGroup": "db"}, "to": {"securityGroup": "sg-da7a"}, "protocol": "tcp", "ports": [5432,5432]}}}
  - {"start": {"owner": "gamma", "command": "converge"}}
