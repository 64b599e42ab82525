# An unread neighbour left a pool's groups in doubt. A team's rule that admitted the pool seemed out of bounds, and went.
world: {}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "db", "template": ["cluster/prod", "new"]}}
  - {"configure": {"owner": "alpha", "settings": {"with_staging": true}}}
  - {"set_bounds": {"owner": "alpha", "team": "pay", "bounds": {"node_groups": ["default", "db", "web-*"], "security_groups": ["sg-da7a"], "networks": ["0.0.0.0/0"], "last_port": 5432}}}
  - {"connect": {"owner": "alpha", "team": "pay", "name": "c2", "connection": {"from": {"securityGroup": "sg-da7a"}, "to": {"nodeGroup": "db"}, "protocol": "tcp", "ports": [443,443]}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"start": {"owner": "alpha", "command": "converge", "faults": {"errors": 4}, "dice": 951}}
