# A stranded rule stays stranded, though some expired rule has the same traffic.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "db"}}
  - {"configure": {"owner": "alpha", "settings": {"every_kind": true}}}
  - {"declare": {"owner": "alpha", "name": "r1", "rule": {"security_group": "sg-da7a", "traffic": "ingress tcp 443", "peers": [{"node_group": "all"}]}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - "finish"
  - {"tag": {"group": "sg-da7a", "key": "nodegate/allow/alpha"}}
  - {"declare": {"owner": "alpha", "name": "r1", "rule": {"security_group": "sg-da7a", "traffic": "ingress tcp 5432", "peers": [{"node_group": "all"}]}}}
  - {"declare": {"owner": "alpha", "name": "r3", "rule": {"node_group": "self-managed/vms", "traffic": "ingress tcp 443", "peers": [{"node_group": "all"}], "lasts": 11}}}
