# The same, where the connection that needs the group never fits.
world: {}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["cluster/prod", "own/prod/web-b"]}}
  - {"install_webhook": {"cluster": "prod", "name": "mesh", "port": 5432}}
  - {"install_webhook": {"cluster": "prod", "name": "metrics", "port": 9443}}
  - {"configure": {"owner": "alpha", "settings": {"attach": true, "every_kind": true, "webhooks": "open", "reserve": 57}}}
  - {"set_bounds": {"owner": "alpha", "team": "pay", "bounds": {"node_groups": ["default", "db"], "security_groups": ["sg-da7a"], "networks": ["10.1.0.0/16"], "last_port": 443, "allow_shared": true}}}
  - {"connect": {"owner": "alpha", "team": "pay", "name": "c1", "connection": {"from": {"nodeGroup": "default"}, "to": {"cidrBlocks": ["10.1.0.0/16"]}, "protocol": "tcp", "ports": [22,22], "lasts": 113}}}
  - {"set_bounds": {"owner": "alpha", "team": "shop", "bounds": {"node_groups": ["default", "db"], "security_groups": ["sg-da7a"], "networks": ["0.0.0.0/0"], "last_port": 65535, "allow_shared": true}}}
  - {"connect": {"owner": "alpha", "team": "shop", "name": "c0", "connection": {"from": {"securityGroup": "sg-da7a"}, "to": {"nodeGroup": "default"}, "protocol": "tcp", "ports": [22,22], "lasts": 112}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
