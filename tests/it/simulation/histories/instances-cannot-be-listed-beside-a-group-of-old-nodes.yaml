# Only an old node shows that a group is shared. Without the list of machines, the rule must not go elsewhere.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["cluster/prod", "new"]}}
  - {"create_node_group": {"cluster": "prod", "name": "web-a", "template": ["cluster/prod", "own/prod/default"]}}
  - {"declare": {"owner": "alpha", "name": "r1", "rule": {"node_group": "all", "traffic": "ingress tcp 5432", "peers": ["10.1.0.0/16"]}}}
  - {"update_node_group": {"cluster": "prod", "name": "default", "template": ["new-open", "new"]}}
  - {"start": {"owner": "alpha", "command": "converge", "faults": {"outage": "ec2:DescribeInstances"}}}
