# A rule expires during the pass that added it, on a group that was made after the first listing of rules.
world: {}
operations:
  - {"tag": {"group": "sg-90d5", "key": "kubernetes.io/cluster/prod", "value": "shared"}}
  - {"create_node_group": {"cluster": "prod", "name": "default", "template": ["cluster/prod", "own/prod/default"]}}
  - {"create_node_group": {"cluster": "prod", "name": "web-a"}}
  - {"create_node_group": {"cluster": "staging", "name": "default", "template": ["cluster/staging", "new"]}}
  - {"add_node": {"cluster": "prod", "pool": "web-a", "pods": ["sg-90d5"]}}
  - {"add_rule": {"group": "own/staging/default", "traffic": "ingress tcp 22", "peer": "0.0.0.0/0"}}
  - {"configure": {"owner": "alpha", "settings": {"with_staging": true, "enforced": {"ports": 22}}}}
  - {"declare": {"owner": "alpha", "name": "r0", "rule": {"node_group": "all", "traffic": "ingress tcp 22", "peers": ["10.1.0.0/16", "pl-0ff1ce"]}}}
  - {"declare": {"owner": "alpha", "name": "r1", "rule": {"node_group": "all", "traffic": "egress tcp 0-65535", "peers": ["0.0.0.0/0"]}}}
  - {"set_bounds": {"owner": "alpha", "team": "shop", "bounds": {"node_groups": ["*"], "security_groups": ["sg-da7a"], "networks": ["10.0.0.0/8", "10.1.0.0/16", "192.0.2.7/32", "2001:db8::/32"], "last_port": 65535, "allow_shared": true}}}
  - {"connect": {"owner": "alpha", "team": "shop", "name": "c1", "connection": {"from": {"nodeGroup": "default"}, "to": {"securityGroup": "sg-da7a"}, "protocol": "tcp", "ports": [5432,5432]}}}
  - {"declare": {"owner": "alpha", "name": "r3", "rule": {"node_group": "all", "traffic": "egress all", "peers": ["sg-a99"], "lasts": 64}}}
  - {"start": {"owner": "alpha", "command": "converge", "faults": {"empty_pages": true}, "dice": 583}}
  - {"turns": 27}
  - {"wait": 8}
  - {"wait": 8}
  - {"update_node_group": {"cluster": "staging", "name": "default", "template": ["cluster/staging", "new"]}}
  - {"turns": 72}
  - {"wait": 8}
  - {"wait": 40}
