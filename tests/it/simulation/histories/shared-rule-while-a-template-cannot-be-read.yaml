# A whole read would give the node group an attached group, and the rule would go there.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["cluster/prod", "new"]}}
  - {"create_node_group": {"cluster": "prod", "name": "db", "remote_access": true}}
  - {"create_node_group": {"cluster": "prod", "name": "web-a"}}
  - {"create_node_group": {"cluster": "staging", "name": "default", "template": ["cluster/staging", "new-open"]}}
  - {"create_node_group": {"cluster": "staging", "name": "db", "remote_access": true}}
  - {"configure": {"owner": "beta", "settings": {"with_staging": true, "attach": true}}}
  - {"declare": {"owner": "beta", "name": "r1", "rule": {"node_group": "web-*", "traffic": "ingress all", "peers": [{"node_group": "default"}]}}}
  - {"update_node_group": {"cluster": "prod", "name": "db", "template": ["cluster/prod", "new"]}}
  - {"start": {"owner": "alpha", "command": "converge", "daemon_turns": 375, "faults": {"longest_page": 9}, "dice": 458}}
  - {"turns": 37}
  - {"advance": {"cluster": "prod", "name": "db"}}
  - {"declare": {"owner": "beta", "name": "r4", "rule": {"node_group": "web-*", "traffic": "ingress icmp -1/-1", "peers": [{"group_named": "app"}], "allow_shared": true}}}
  - {"start": {"owner": "beta", "command": "converge", "faults": {"errors": 4, "lies": 10}, "dice": 86}}
  - {"start": {"owner": "beta", "command": "converge", "faults": {"errors": 4}, "dice": 310}}
