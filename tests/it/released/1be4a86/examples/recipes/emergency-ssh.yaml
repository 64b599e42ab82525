# Nothing is open, and `nodegate grant` may open SSH from the VPN for up to four hours.

owner: platform
clusters: [prod]
attach: true
limits: {max_grant: 4h}
policies:
  ssh-from-the-vpn: {type: ingress, ports: 22, allow_only: 10.60.192.0/28, require_description: true}
rules: {}
