# The connection that would get the pool an attached group cannot be read, so the other goes on the shared group.
world: {}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default"}}
  - {"configure": {"owner": "alpha", "settings": {"attach": true, "webhooks": "guard"}}}
  - "define_connections"
  - {"set_bounds": {"owner": "alpha", "team": "pay", "bounds": {"node_groups": ["*"], "security_groups": ["sg-da7a"], "networks": ["10.0.0.0/8", "10.1.0.0/16", "192.0.2.7/32", "2001:db8::/32"], "last_port": 65535}}}
  - {"set_connection": {"key": "pay/c0", "connection": {"from": {"cidrBlocks": ["192.0.2.7/32"]}, "to": {"nodeGroup": "default"}, "protocol": "tcp", "ports": [5432,5432]}}}
  - {"set_bounds": {"owner": "alpha", "team": "shop", "bounds": {"node_groups": ["default", "db", "web-*"], "security_groups": ["sg-da7a"], "networks": ["0.0.0.0/0"], "last_port": 5432, "allow_shared": true}}}
  - {"connect": {"owner": "alpha", "team": "shop", "name": "c0", "connection": {"from": {"nodeGroup": "default"}, "to": {"cidrBlocks": ["10.0.0.0/8"]}, "protocol": "tcp", "ports": [22,22]}}}
  - {"start": {"owner": "alpha", "command": "converge", "faults": {"outage": "kubernetes"}}}
