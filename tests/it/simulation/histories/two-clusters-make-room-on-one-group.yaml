# Each has an approval for the full group, and the first revoke makes room.
world: {"rules_per_group": 4, "ipv6": true}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "remote_access": true}}
  - {"create_node_group": {"cluster": "prod", "name": "db", "remote_access": true}}
  - {"create_node_group": {"cluster": "prod", "name": "web-a", "remote_access": true}}
  - {"create_node_group": {"cluster": "staging", "name": "default"}}
  - {"create_node_group": {"cluster": "staging", "name": "db"}}
  - {"configure": {"owner": "alpha", "settings": {"with_staging": true}}}
  - {"declare": {"owner": "alpha", "name": "r0", "rule": {"security_group": "sg-da7a", "traffic": "egress tcp 10250", "peers": [{"node_group": "all"}]}}}
  - {"start": {"owner": "alpha", "command": "converge"}}
  - {"declare": {"owner": "alpha", "name": "r0", "rule": {"security_group": "sg-da7a", "traffic": "egress tcp 0-65535", "peers": [{"node_group": "all"}]}}}
