# Two sources claim one rule. One drops it, while the other's peer is misspelt.
world: {}
operations:
  - {"create_node_group": {"cluster": "staging", "name": "default"}}
  - {"configure": {"owner": "beta", "settings": {"with_staging": true, "every_kind": true}}}
  - {"declare": {"owner": "beta", "name": "r0", "rule": {"security_group": "cluster", "traffic": "ingress icmp -1/-1", "peers": [{"group_named": "app"}]}}}
  - {"declare": {"owner": "beta", "name": "r4", "rule": {"node_group": "all", "traffic": "ingress icmp -1/-1", "peers": [{"group_named": "app"}]}}}
  - {"start": {"owner": "beta", "command": "converge"}}
  - {"declare": {"owner": "beta", "name": "r0", "rule": {"security_group": "cluster", "traffic": "ingress icmp -1/-1", "peers": [{"group_named": "app"}], "typo": "peer_group_name"}}}
  - {"delete": {"owner": "beta", "name": "r4"}}
