# A person takes the claim off the rule that refers to an attached group. New nodes must still get the group.
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default"}}
  - {"configure": {"owner": "beta", "settings": {"attach": true}}}
  - {"declare": {"owner": "beta", "name": "r1", "rule": {"security_group": "sg-da7a", "traffic": "ingress tcp 5432", "peers": [{"node_group": "default"}]}}}
  - {"start": {"owner": "beta", "command": "converge"}}
  - "finish"
  - {"edit_rule": {"group": "sg-da7a", "nth": 1, "edit": "strip_tags"}}
  - {"update_node_group": {"cluster": "prod", "name": "default", "template": ["cluster/prod", "new-open"]}}
