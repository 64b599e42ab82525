# No declared rule covers the ICMP rule, so it counts.
world: {"ipv6": true}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "remote_access": true}}
  - {"add_rule": {"group": "own/prod/default", "traffic": "ingress icmp -1/-1", "peer": "2001:db8::/32"}}
  - {"configure": {"owner": "alpha", "settings": {"every_kind": true, "max_revokes": 1, "exclusive": {"ingress": true, "except": "db"}}}}
