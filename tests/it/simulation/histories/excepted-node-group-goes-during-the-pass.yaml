# The first read of the pass must not vouch for the name afterwards.
world: {"rules_per_group": 4, "ipv6": true, "auto_mode": true}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "remote_access": true}}
  - {"create_node_group": {"cluster": "prod", "name": "db"}}
  - {"create_node_group": {"cluster": "prod", "name": "web-a", "remote_access": true}}
  - {"declare": {"owner": "alpha", "name": "r1", "rule": {"node_group": "all", "except": "db", "traffic": "egress all", "peers": ["10.0.0.0/8"]}}}
  - {"delete_node_group": {"cluster": "prod", "name": "db"}}
  - {"end_node": {"cluster": "prod", "pool": "db"}}
  - {"create_node_group": {"cluster": "prod", "name": "web-b", "remote_access": true, "slowly": true}}
  - {"start": {"owner": "alpha", "command": "converge", "faults": {"lies": 10, "short_rules": true, "longest_page": 9}, "dice": 190}}
  - {"turns": 58}
  - {"advance": {"cluster": "prod", "name": "db"}}
  - {"advance": {"cluster": "prod", "name": "web-b"}}
