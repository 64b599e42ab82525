# A webhook's port changes between the reads of its endpoints and of its Service.
world: {}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default"}}
  - {"create_node_group": {"cluster": "prod", "name": "db"}}
  - {"create_node_group": {"cluster": "prod", "name": "web-a", "remote_access": true}}
  - {"install_webhook": {"cluster": "prod", "name": "metrics", "port": 15017, "is_named": true}}
  - {"configure": {"owner": "alpha", "settings": {"attach": true, "every_kind": true, "webhooks": "open"}}}
  - {"start": {"owner": "alpha", "command": "converge", "dice": 297}}
  - {"turns": 30}
  - {"install_webhook": {"cluster": "prod", "name": "metrics", "port": 5001}}
