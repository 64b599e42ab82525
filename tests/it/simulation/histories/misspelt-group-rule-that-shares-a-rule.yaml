# Two sources have claimed the rule, and the misspelt one must keep it.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default"}}
  - {"declare": {"owner": "beta", "name": "r0", "rule": {"security_group": "cluster", "traffic": "ingress tcp 22", "peers": ["192.0.2.7/32"]}}}
  - {"declare": {"owner": "beta", "name": "r1", "rule": {"node_group": "default", "traffic": "ingress tcp 22", "peers": ["192.0.2.7/32"], "allow_shared": true}}}
  - {"start": {"owner": "beta", "command": "converge"}}
  - {"declare": {"owner": "beta", "name": "r0", "rule": {"security_group": "cluster", "traffic": "ingress tcp 22", "peers": ["192.0.2.7/32"], "typo": "account"}}}
  - {"declare": {"owner": "beta", "name": "r1", "rule": {"node_group": "default", "traffic": "ingress tcp 22", "peers": ["2001:db8::/32"], "allow_shared": true}}}
