# The platform sets each team's bounds. The teams declare their own connections.

owner: platform
clusters: [prod]
attach: true # so that each node group has a security group of its own
kubernetes: {} # leave out this and `namespaces` if the teams use only files

sets:
  partners: [198.51.100.0/24]

teams:
  shop:
    clusters: [prod]
    files: teams/shop.yaml # relative to this file
    namespaces: [shop] # for Connection resources
    node_groups: [web]
    security_groups: [orders-db]
    networks: [$partners]
    ports: [443, 5432]
