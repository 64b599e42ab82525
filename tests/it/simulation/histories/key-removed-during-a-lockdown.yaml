# The `kubernetes` key goes during a lockdown, and one approval covers a webhook's port and DNS.
world: {}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["cluster/prod", "new"]}}
  - {"create_node_group": {"cluster": "prod", "name": "db", "template": ["nodes/prod", "new"]}}
  - {"install_webhook": {"cluster": "prod", "name": "mesh", "port": 9443}}
  - {"declare": {"owner": "beta", "name": "r1", "rule": {"node_group": "default", "traffic": "ingress all", "peers": [{"node_group": "all"}]}}}
  - {"update_node_group": {"cluster": "prod", "name": "db", "template": ["new-open", "sg-ba5e"]}}
  - {"configure": {"owner": "alpha", "settings": {"webhooks": "open", "exclusive": {"egress": true, "shared": true}}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"configure": {"owner": "alpha", "settings": {"exclusive": {"egress": true, "shared": true}}}}
