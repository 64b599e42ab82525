# A prefix list that could not be read counted as one slot, so a team's rule took one of the reserve.
world: {}
operations:
  - {"tag": {"group": "sg-690", "key": "nodegate/cluster", "value": "prod"}}
  - {"tag": {"group": "sg-690", "key": "nodegate/node-group", "value": "karpenter/gpu"}}
  - {"create_node_group": {"cluster": "prod", "name": "default"}}
  - {"create_node_group": {"cluster": "prod", "name": "db", "remote_access": true}}
  - {"create_node_group": {"cluster": "prod", "name": "web-a", "remote_access": true}}
  - {"declare": {"owner": "beta", "name": "r2", "rule": {"node_group": "all", "traffic": "ingress tcp 443", "peers": ["pl-0ff1ce"]}}}
  - {"configure": {"owner": "alpha", "settings": {"every_kind": true, "reserve": 57}}}
  - {"set_bounds": {"owner": "alpha", "team": "pay", "bounds": {"node_groups": ["*"], "security_groups": ["sg-da7a"], "networks": ["0.0.0.0/0"], "last_port": 65535}}}
  - {"connect": {"owner": "alpha", "team": "pay", "name": "c0", "connection": {"from": {"securityGroup": "sg-da7a"}, "to": {"nodeGroup": "db"}, "protocol": "tcp", "ports": [5000,6000]}}}
  - {"connect": {"owner": "alpha", "team": "pay", "name": "c2", "connection": {"from": {"securityGroup": "sg-da7a"}, "to": {"nodeGroup": "karpenter/gpu"}, "protocol": "tcp", "ports": [5432,5432]}}}
  - {"start": {"owner": "beta", "command": "converge"}}
  - {"tag": {"group": "sg-da7a", "key": "nodegate/allow/alpha"}}
  - "finish"
  - {"start": {"owner": "alpha", "command": "converge", "daemon_turns": 265, "faults": {"errors": 1, "lies": 3}, "dice": 460}}
