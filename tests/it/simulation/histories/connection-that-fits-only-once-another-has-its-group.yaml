# Which pools got a group depended on which connections fitted, so a rule went on a shared group.
world: {}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default"}}
  - {"create_node_group": {"cluster": "prod", "name": "db"}}
  - "define_connections"
  - {"set_connection": {"key": "pay/c1", "connection": {"from": {"nodeGroup": "default"}, "to": {"securityGroup": "sg-da7a"}, "protocol": "tcp", "ports": [22,22]}}}
  - {"connect": {"owner": "alpha", "team": "pay", "name": "c2", "connection": {"from": {"nodeGroup": "db"}, "to": {"securityGroup": "sg-da7a"}, "protocol": "tcp", "ports": [5000,6000]}}}
  - {"configure": {"owner": "alpha", "settings": {"attach": true, "webhooks": "guard", "reserve": 57}}}
  - {"set_bounds": {"owner": "alpha", "team": "pay", "bounds": {"node_groups": ["*"], "security_groups": ["sg-da7a"], "networks": ["10.0.0.0/8", "10.1.0.0/16", "192.0.2.7/32", "2001:db8::/32"], "last_port": 65535, "allow_shared": true}}}
