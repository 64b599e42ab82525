- hosts: localhost
  vars:
    vpn: [10.60.192.0/28, 10.60.193.0/28]
    monitoring:
      port: 5666
  tasks:
    - name: Group of the database nodes
      amazon.aws.ec2_security_group:
        name: db-nodes
        description: Database nodes
        tags:
          eks: db
        rules:
          - ports: [22, 8000-8099]
            cidr_ip: ["{{ vpn }}", 192.0.2.7/32]
            rule_desc: Admins
          - proto: tcp
            from_port: "{{ monitoring.port }}"
            to_port: "{{ monitoring['port'] | int }}"
            group_name: 1-admin
          - proto: all
            group_name: db-nodes
          - proto: icmp
            icmp_type: 3
            icmp_code: 4
            cidr_ip: 0.0.0.0/0
        rules_egress:
          - proto: all
            from_port: all
            to_port: all
            cidr_ip: 10.137.0.0/16
          - proto: udp
            ports: 53
            cidr_ipv6: 2001:db8::/32
            ip_prefix: pl-0123abcd
            group_id: 012345678901/sg-0abc/resolvers
