# The control plane of an IPv6 cluster may send only over IPv6, and a webhook's port is opened.
world: {"groups_per_interface": 3, "ipv6": true, "auto_mode": true}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "db", "template": ["cluster/prod", "sg-ba5e", "sg-c0330"]}}
  - {"install_webhook": {"cluster": "prod", "name": "mesh", "port": 15017, "is_named": true}}
  - {"configure": {"owner": "alpha", "settings": {"webhooks": "open"}}}
  - {"edit_rule": {"group": "cluster/prod", "nth": 2, "edit": "delete"}}
  - {"update_node_group": {"cluster": "prod", "name": "db", "template": ["new", "sg-ba5e"]}}
