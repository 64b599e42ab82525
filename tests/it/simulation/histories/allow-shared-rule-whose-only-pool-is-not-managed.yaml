# An edit leaves a rule with no managed pool. Its copy is on a group that unmanaged nodes carry.
world: {"module": true}
operations:
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["nodes/prod", "sg-ba5e", "sg-c0330"]}}
  - {"declare": {"owner": "beta", "name": "r3", "rule": {"node_group": "all", "traffic": "ingress tcp 22", "peers": ["2001:db8::/32"]}}}
  - {"add_node": {"cluster": "prod", "pool": "self-managed/vms", "groups": ["nodes/prod"], "pods": ["nodes/prod"]}}
  - {"start": {"owner": "beta", "command": "converge"}}
  - {"declare": {"owner": "beta", "name": "r3", "rule": {"node_group": "all", "except": "default", "traffic": "ingress tcp 22", "peers": ["2001:db8::/32"], "allow_shared": true}}}
