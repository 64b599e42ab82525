# One cluster's part of a pass takes the time off a claim. The other's then reads the old time.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "web-a", "template": ["cluster/prod", "new-open"]}}
  - {"declare": {"owner": "alpha", "name": "r1", "rule": {"security_group": "sg-da7a", "traffic": "ingress tcp 22", "peers": [{"node_group": "web-*"}], "lasts": 116}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"wait": 8}
  - {"wait": 8}
  - {"wait": 8}
  - {"wait": 3}
  - {"wait": 40}
  - {"wait": 40}
  - {"wait": 8}
  - {"declare": {"owner": "alpha", "name": "r1", "rule": {"security_group": "sg-da7a", "traffic": "ingress tcp 22", "peers": [{"node_group": "web-*"}]}}}
  - {"configure": {"owner": "alpha", "settings": {"with_staging": true, "every_kind": true}}}
  - {"start": {"owner": "alpha", "command": "converge", "faults": {"lag": 8}}}
