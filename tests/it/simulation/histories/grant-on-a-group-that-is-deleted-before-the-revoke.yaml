# The group goes between the second read and the write.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["new", "sg-ba5e"]}}
  - {"create_node_group": {"cluster": "prod", "name": "db", "remote_access": true}}
  - {"start": {"owner": "alpha", "command": {"grant": {"node_group": "all", "traffic": "ingress icmp -1/-1", "peers": ["192.0.2.7/32"], "lasts": 75}}}}
  - "finish"
  - {"wait": 8}
  - {"delete_node_group": {"cluster": "prod", "name": "db"}}
  - {"wait": 8}
  - {"wait": 40}
  - {"start": {"owner": "beta", "command": "converge", "daemon_turns": 217, "dice": 682}}
  - {"turns": 46}
  - {"turns": 46}
  - {"advance": {"cluster": "prod", "name": "db"}}
  - {"advance": {"cluster": "prod", "name": "db"}}
