# A group is tagged for the cluster, and no node carries it. An enforced policy must leave it.
world: {}
operations:
  - {"tag": {"group": "sg-da7a", "key": "kubernetes.io/cluster/prod", "value": "owned"}}
  - {"add_rule": {"group": "sg-da7a", "traffic": "ingress tcp 443", "peer": "192.0.2.7/32"}}
  - {"configure": {"owner": "gamma", "settings": {"enforced": {"ports": 443}}}}
