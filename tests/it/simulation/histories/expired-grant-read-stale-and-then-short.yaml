# The second read is short, but right about the grant.
world: {"rules_per_group": 4, "groups_per_interface": 3, "ipv6": true, "auto_mode": true}
operations:
  - {"tag": {"group": "sg-690", "key": "nodegate/cluster", "value": "prod"}}
  - {"tag": {"group": "sg-690", "key": "nodegate/node-group", "value": "karpenter/gpu"}}
  - {"create_node_group": {"cluster": "prod", "name": "default", "remote_access": true}}
  - {"create_node_group": {"cluster": "prod", "name": "db", "template": ["cluster/prod", "sg-ba5e", "sg-c0330"]}}
  - {"create_node_group": {"cluster": "staging", "name": "db", "remote_access": true}}
  - {"start": {"owner": "beta", "command": "converge"}}
  - {"configure": {"owner": "gamma", "settings": {"every_kind": true}}}
  - {"start": {"owner": "gamma", "command": {"grant": {"node_group": "all", "traffic": "egress tcp 10250", "peers": ["10.1.0.0/16"], "lasts": 85}}, "faults": {"short_rules": true}, "dice": 450}}
  - {"wait": 1}
  - "finish"
  - {"add_rule": {"group": "cluster/staging", "traffic": "egress all", "peer": "192.0.2.7/32"}}
  - {"wait": 8}
  - {"wait": 40}
  - {"edit_node": {"cluster": "staging", "pool": "db", "group": "sg-a99"}}
  - {"wait": 8}
  - {"wait": 8}
  - {"create_node_group": {"cluster": "prod", "name": "web-b", "template": ["sg-c0330"], "slowly": true}}
  - {"start": {"owner": "gamma", "command": "converge", "daemon_turns": 378, "faults": {"longest_page": 9}, "dice": 641}}
  - {"turns": 63}
  - {"start": {"owner": "alpha", "command": "converge", "faults": {"short_rules": true, "stale_start": 7}, "dice": 637}}
