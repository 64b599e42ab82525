# A rule stayed on a shared group for a pool whose class had lost that group, and nothing said so.
world: {"ipv6": true, "module": true, "auto_mode": true}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["new-open", "sg-ba5e"]}}
  - {"toggle_label": {"cluster": "prod", "name": "default"}}
  - {"add_node": {"cluster": "prod", "pool": "default", "pods": ["sg-90d5"]}}
  - {"set_node_pool": {"pool": "karpenter/spot", "has_label": true, "groups": ["nodes/prod"]}}
  - {"configure": {"owner": "alpha", "settings": {"every_kind": true, "webhooks": "open"}}}
  - {"declare": {"owner": "alpha", "name": "r2", "rule": {"node_group": "all", "labels": {"tier": "data"}, "traffic": "egress tcp 10250", "peers": ["2001:db8::/32"], "allow_shared": true}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"set_node_pool": {"pool": "karpenter/spot", "has_label": true}}
  - {"create_node_group": {"cluster": "prod", "name": "web-b", "template": ["nodes/prod", "sg-ba5e", "sg-c0330"], "slowly": true}}
