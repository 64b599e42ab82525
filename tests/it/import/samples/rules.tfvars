# Règles du cluster
additional_nodegroup_sg_rules = {
  ssh = {
    node_group  = "all"
    description = "SSH"
    type        = "ingress"
    protocol    = "tcp"
    from_port   = 22
    to_port     = 22
    cidr_blocks = ["10.60.192.0/28"]
  }
  database = {
    node_group               = "default"
    description              = "app database"
    type                     = "ingress"
    protocol                 = "TCP"
    from_port                = "5432"
    to_port                  = "5432"
    cidr_blocks              = []
    source_security_group_id = "sg-12345"
  }
  office = {
    node_group       = ["web", "api-*"]
    except           = ["api-canary"]
    type             = "egress"
    protocol         = "-1"
    from_port        = 0
    to_port          = 0
    cidr_blocks      = ["10.137.4.1/16"]
    ipv6_cidr_blocks = ["2001:DB8::/32"]
  }
}
