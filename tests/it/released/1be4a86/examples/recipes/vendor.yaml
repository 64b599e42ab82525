# A vendor reaches one port until a date.

owner: platform
clusters: [prod]
attach: true
rules:
  vendor:
    node_group: web-*
    description: vendor audit
    type: ingress
    protocol: tcp
    ports: 8443
    cidr_blocks: 198.51.100.7
    expires: 2099-01-31
