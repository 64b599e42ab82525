# Made by `nodegate import` from rules.tfvars.
#
# ASSUMED OR CHANGED:
# - rule `office`: 10.137.4.1/16 has host bits, which EC2 masks: it means 10.137.0.0/16.

owner: platform
clusters: [prod]
adopt: true # Claims the equal rules that are already there.

rules:
  ssh:
    node_group: all
    description: SSH
    type: ingress
    protocol: tcp
    ports: [22]
    cidr_blocks: [10.60.192.0/28]

  database:
    node_group: default
    description: app database
    type: ingress
    protocol: tcp
    ports: [5432]
    source_security_group_id: sg-12345

  # 10.137.4.1/16 has host bits, which EC2 masks: it means 10.137.0.0/16.
  office:
    node_group: ["api-*", web]
    except: [api-canary]
    type: egress
    protocol: all
    cidr_blocks: [10.137.0.0/16]
    ipv6_cidr_blocks: ["2001:db8::/32"]
