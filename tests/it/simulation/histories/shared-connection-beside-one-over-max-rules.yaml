# `c0` is over `max_rules`, so the pool gets no attached group, and `c1` goes on the shared one, which has room.
world: {}
operations:
  - {"tag": {"group": "sg-690", "key": "nodegate/cluster", "value": "prod"}}
  - {"tag": {"group": "sg-690", "key": "nodegate/node-group", "value": "karpenter/gpu"}}
  - {"create_node_group": {"cluster": "prod", "name": "default"}}
  - {"create_node_group": {"cluster": "prod", "name": "db", "template": ["cluster/prod", "new-open"]}}
  - {"install_webhook": {"cluster": "prod", "name": "mesh", "port": 5001, "is_named": true}}
  - {"configure": {"owner": "alpha", "settings": {"attach": true, "every_kind": true, "webhooks": "open", "reserve": 57}}}
  - "define_connections"
  - {"set_bounds": {"owner": "alpha", "team": "pay", "bounds": {"node_groups": ["*"], "security_groups": ["sg-da7a"], "networks": ["10.0.0.0/8", "10.1.0.0/16", "192.0.2.7/32", "2001:db8::/32"], "last_port": 65535, "max_rules": 1, "allow_shared": true}}}
  - {"set_connection": {"key": "pay/c1", "connection": {"from": {"nodeGroup": "default"}, "to": {"cidrBlocks": ["2001:db8::/32"]}, "protocol": "tcp", "ports": [5432,5432]}}}
  - {"set_connection": {"key": "pay/c0", "connection": {"from": {"nodeGroup": "db"}, "to": {"nodeGroup": "all"}, "protocol": "tcp", "ports": [5000,6000]}}}
