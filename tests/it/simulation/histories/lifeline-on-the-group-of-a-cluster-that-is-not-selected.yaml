# A claim for one cluster is on the group of another's control plane.
operations:
  - {"create_node_group": {"cluster": "staging", "name": "default", "template": ["new-open", "sg-ba5e"]}}
  - {"start": {"owner": "beta", "command": "release"}}
  - {"add_rule": {"group": "cluster/staging", "traffic": "ingress all", "peer": "sg-ba5e", "tag": ["nodegate/beta/prod", "0"]}}
