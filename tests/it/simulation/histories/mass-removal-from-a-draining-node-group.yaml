# Its nodes still run, so its rules count.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["cluster/prod", "new-open"]}}
  - {"configure": {"owner": "beta", "settings": {"max_revokes": 1}}}
  - {"declare": {"owner": "beta", "name": "r1", "rule": {"node_group": "all", "traffic": "ingress tcp 22", "peers": ["pl-0ff1ce", "10.1.0.0/16"]}}}
  - {"start": {"owner": "beta", "command": "converge"}}
  - "finish"
  - {"delete_node_group": {"cluster": "prod", "name": "default"}}
  - {"declare": {"owner": "beta", "name": "r1", "rule": {"node_group": "db", "traffic": "ingress tcp 443", "peers": ["192.0.2.7/32"]}}}
  - {"start": {"owner": "beta", "command": "converge"}}
