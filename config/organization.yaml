# Every cluster in a part of an AWS Organization. See docs/guides/many-accounts.md for the roles.
#
#   nodegate accounts --config config/organization.yaml    # which accounts this selects

owner: security
clusters: ["*"] # a glob that starts with * needs its quotes
regions: [us-east-1, eu-west-1]

accounts:
  role: nodegate # assumed in each account but the caller's own
  organizational_units: [Root/Prod, Root/Test] # each with all the units below it
  ids: ["222222222222"] # and this one, wherever it is
  exclude: [Root/Prod/Sandbox, "333333333333"]

rules:
  scanner:
    node_group: all
    description: vulnerability scanner
    type: ingress
    protocol: tcp
    ports: all
    cidr_blocks: [10.90.0.0/28]

  ssh-in-test:
    node_group: all
    organizational_unit: Root/Test
    description: SSH from the VPN
    type: ingress
    protocol: tcp
    ports: 22
    cidr_blocks: [10.60.192.0/28]

  # A security group of another account, across a peering connection.
  backup-agent:
    node_group: all
    account: "222222222222"
    region: us-east-1
    description: backup agent
    type: ingress
    protocol: tcp
    ports: 9102
    source_security_group_id: 444444444444/sg-0a1b2c3d4e5f60718

limits:
  api_rate: 0.5 # EC2's request rates are shared with everything else in each account
