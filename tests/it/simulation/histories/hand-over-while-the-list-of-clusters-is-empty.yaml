# A cluster that the file does not select seems deleted, though its control plane has interfaces.
operations:
  - {"create_node_group": {"cluster": "staging", "name": "db", "template": ["cluster/staging", "new"]}}
  - {"configure": {"owner": "alpha", "settings": {"with_staging": true}}}
  - {"declare": {"owner": "alpha", "name": "r0", "rule": {"node_group": "db", "traffic": "ingress tcp 22", "peers": ["self"]}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"start": {"owner": "alpha", "command": {"release_to": "beta"}}}
  - "finish"
  - {"start": {"owner": "beta", "command": {"release_to": "gamma"}, "faults": {"errors": 1, "lies": 10}, "dice": 649}}
