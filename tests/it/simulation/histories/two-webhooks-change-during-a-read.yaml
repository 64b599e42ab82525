# One webhook changes its port and another goes, while a daemon reads them.
world: {"rules_per_group": 7, "ipv6": true}
operations:
  - {"add_rule": {"group": "sg-c0330", "traffic": "egress all", "peer": "0.0.0.0/0"}}
  - {"create_node_group": {"cluster": "prod", "name": "default", "remote_access": true}}
  - {"create_node_group": {"cluster": "prod", "name": "db", "template": ["cluster/prod", "new-open"]}}
  - {"create_node_group": {"cluster": "staging", "name": "default", "template": ["cluster/staging", "new"]}}
  - {"create_node_group": {"cluster": "staging", "name": "db", "remote_access": true}}
  - {"configure": {"owner": "alpha", "settings": {"with_staging": true, "webhooks": "open"}}}
  - {"declare": {"owner": "alpha", "name": "r0", "rule": {"security_group": "cluster", "traffic": "ingress tcp 5000-6000", "peers": ["sg-a99", "control_plane", "0.0.0.0/0", "10.0.0.0/8"]}}}
  - {"install_webhook": {"cluster": "prod", "name": "mesh", "port": 5432, "is_named": true}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - "finish"
  - {"install_webhook": {"cluster": "prod", "name": "metrics", "port": 9443}}
  - {"start": {"owner": "alpha", "command": "converge", "daemon_turns": 208, "faults": {"lies": 10, "longest_page": 9}, "dice": 727}}
  - {"turns": 52}
  - {"turns": 17}
  - {"install_webhook": {"cluster": "prod", "name": "mesh", "port": 15017}}
  - {"uninstall_webhook": {"cluster": "prod", "name": "metrics"}}
