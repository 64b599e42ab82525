# A rule for one node group, on a cluster whose nodes carry only the cluster security group.
#
# With `attach`, nodegate makes a security group for each node group that needs one, here `db` and
# `web`, and adds it to their running nodes. No node is replaced. A new node is without it until
# the next pass, so run the daemon. It needs more IAM actions: see `nodegate iam-policy`.

owner: platform
clusters: [prod]
attach: true
interval: 15s

rules:
  postgres:
    node_group: db
    description: Postgres from the web tier
    type: ingress
    protocol: tcp
    ports: 5432
    source_node_group: web

  reporting:
    node_group: db
    description: Postgres from the reporting subnet
    type: ingress
    protocol: tcp
    ports: 5432
    cidr_blocks: [10.20.30.0/24]
