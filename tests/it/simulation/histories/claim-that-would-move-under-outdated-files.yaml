# The files are broken, and another source has the rule that one no longer declares.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default"}}
  - {"declare": {"owner": "beta", "name": "r0", "rule": {"security_group": "cluster", "traffic": "ingress tcp 5000-6000", "peers": ["192.0.2.7/32"]}}}
  - {"declare": {"owner": "beta", "name": "r2", "rule": {"node_group": "all", "traffic": "ingress tcp 5000-6000", "peers": ["192.0.2.7/32"]}}}
  - {"start": {"owner": "beta", "command": "converge"}}
  - {"declare": {"owner": "beta", "name": "r0", "rule": {"security_group": "cluster", "traffic": "egress all", "peers": ["192.0.2.7/32"]}}}
  - {"start": {"owner": "beta", "command": "last_good"}}
