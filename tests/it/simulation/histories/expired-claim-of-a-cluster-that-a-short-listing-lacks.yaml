# EKS's list lacks a cluster whose rule has expired, and is declared anew.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "remote_access": true}}
  - {"create_node_group": {"cluster": "staging", "name": "default"}}
  - {"configure": {"owner": "beta", "settings": {"with_staging": true}}}
  - {"declare": {"owner": "beta", "name": "r0", "rule": {"node_group": "all", "traffic": "ingress tcp 22", "peers": ["10.1.0.0/16"], "lasts": 21}}}
  - {"start": {"owner": "beta", "command": "converge"}}
  - "finish"
  - {"start": {"owner": "alpha", "command": "converge", "daemon_turns": 121}}
  - {"declare": {"owner": "beta", "name": "r2", "rule": {"node_group": "all", "traffic": "ingress tcp 22", "peers": ["10.1.0.0/16"]}}}
  - {"start": {"owner": "beta", "command": "converge", "faults": {"lies": 10}, "dice": 7}}
