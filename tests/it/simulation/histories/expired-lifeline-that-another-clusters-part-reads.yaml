# Both clusters' parts of a pass see an expired rule that one of them lives on.
world: {"ipv6": true, "module": true}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["nodes/prod", "new"]}}
  - {"configure": {"owner": "alpha", "settings": {"with_staging": true}}}
  - {"edit_rule": {"group": "cluster/prod", "nth": 10, "edit": "delete"}}
  - {"declare": {"owner": "alpha", "name": "r0", "rule": {"security_group": "cluster", "traffic": "egress all", "peers": [{"node_group": "all"}], "lasts": 89}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
