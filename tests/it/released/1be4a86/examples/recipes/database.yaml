# The orders database admits the `web` node groups, as they come and go.

owner: platform
clusters: [prod]
attach: true
rules:
  web-to-orders:
    security_group: orders-db
    description: PostgreSQL from web
    type: ingress
    protocol: tcp
    ports: 5432
    source_node_group: web-*
