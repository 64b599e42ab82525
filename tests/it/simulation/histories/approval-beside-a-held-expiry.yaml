# Two held removals end the same lifeline. Each hold must name it, as either may be approved alone.
world: {"rules_per_group": 7, "groups_per_interface": 3, "auto_mode": true}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "db", "template": ["sg-c0330"]}}
  - {"create_node_group": {"cluster": "prod", "name": "web-a", "remote_access": true}}
  - {"configure": {"owner": "alpha", "settings": {"attach": true}}}
  - {"declare": {"owner": "alpha", "name": "r0", "rule": {"node_group": "db", "traffic": "ingress tcp 22", "peers": [{"node_group": "all"}]}}}
  - {"configure": {"owner": "beta", "settings": {"attach": true, "every_kind": true}}}
  - {"declare": {"owner": "beta", "name": "r2", "rule": {"node_group": "db", "traffic": "egress all", "peers": ["0.0.0.0/0"]}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"delete_node_group": {"cluster": "prod", "name": "web-a"}}
  - {"declare": {"owner": "alpha", "name": "r1", "rule": {"node_group": "all", "traffic": "ingress all", "peers": ["0.0.0.0/0"]}}}
  - {"start": {"owner": "beta", "command": "converge"}}
  - {"delete": {"owner": "beta", "name": "r2"}}
  - {"start": {"owner": "beta", "command": {"grant": {"node_group": "all", "traffic": "ingress all", "peers": ["10.0.0.0/8"], "lasts": 115}}}}
