# A rule's peer misspells a self-managed pool. A network that takes in that pool's pods must stay.
world: {}
operations:
  - {"add_node": {"cluster": "prod", "pool": "self-managed/vms", "groups": ["cluster/prod"], "pods": ["sg-90d5"]}}
  - {"configure": {"owner": "beta", "settings": {"every_kind": true}}}
  - {"declare": {"owner": "beta", "name": "r3", "rule": {"node_group": "all", "traffic": "ingress all", "peers": [{"node_group": "self-managed/vms"}, "10.1.0.0/16"], "typo": "peer_node_group"}}}
  - {"declare": {"owner": "beta", "name": "r4", "rule": {"node_group": "all", "traffic": "ingress tcp 443", "peers": ["sg-a99"]}}}
  - {"start": {"owner": "beta", "command": "converge"}}
  - "finish"
  - {"edit_rule": {"group": "cluster/prod", "nth": 8, "edit": {"set_peer": "10.0.0.0/8"}}}
