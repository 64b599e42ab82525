# Nothing is open, and `nodegate grant` may open kubectl or SSH from the VPN for up to four hours.

owner: platform
clusters: [prod]
attach: true
limits: {max_grant: 4h}
sets:
  vpn: [10.60.192.0/28]
policies:
  ssh-from-the-vpn: {type: ingress, ports: 22, allow_only: $vpn, require_description: true}
rules: {}
