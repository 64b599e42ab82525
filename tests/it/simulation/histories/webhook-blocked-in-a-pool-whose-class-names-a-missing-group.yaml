# A pool's class names a group that is gone, while its pods' own group blocks a webhook.
world: {}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "db", "remote_access": true}}
  - {"add_node": {"cluster": "prod", "pool": "karpenter/spot", "groups": ["sg-0ffe4ed"], "pods": ["sg-90d5"]}}
  - {"install_webhook": {"cluster": "prod", "name": "mesh", "port": 15017, "is_named": true}}
  - {"configure": {"owner": "gamma", "settings": {"every_kind": true, "webhooks": "open"}}}
  - {"delete_node_group": {"cluster": "prod", "name": "db"}}
  - {"set_node_pool": {"pool": "karpenter/spot", "groups": ["sg-0ffe4ed", "own/prod/db"]}}
