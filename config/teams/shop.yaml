# A team's file has only connections.

connections:
  orders:
    from: {node_group: web}
    to: {security_group: orders-db}
    ports: 5432
    description: PostgreSQL from web
