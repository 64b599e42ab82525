# People on the VPN reach the cluster's private endpoint.

owner: platform
clusters: [prod]
rules:
  kubectl:
    security_group: cluster
    description: kubectl from the VPN
    type: ingress
    protocol: tcp
    ports: 443
    cidr_blocks: 10.60.192.0/28
