# A cluster cannot be read, so whose a group is stays in doubt. The file declares what an expired grant opened there.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["new", "sg-ba5e"]}}
  - {"create_node_group": {"cluster": "prod", "name": "db", "template": ["sg-ba5e"]}}
  - {"create_node_group": {"cluster": "staging", "name": "default", "template": ["cluster/staging"]}}
  - {"create_node_group": {"cluster": "staging", "name": "db"}}
  - {"configure": {"owner": "gamma", "settings": {"with_staging": true}}}
  - {"create_node_group": {"cluster": "staging", "name": "web-b", "slowly": true}}
  - {"declare": {"owner": "gamma", "name": "r1", "rule": {"node_group": "all", "traffic": "ingress tcp 443", "peers": ["192.0.2.7/32"]}}}
  - {"start": {"owner": "gamma", "command": {"grant": {"node_group": "all", "traffic": "ingress tcp 443", "peers": ["192.0.2.7/32"], "lasts": 21}}}}
  - "finish"
  - {"wait": 40}
  - {"start": {"owner": "gamma", "command": "converge", "faults": {"errors": 4}, "dice": 539}}
