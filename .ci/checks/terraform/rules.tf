# What moves to nodegate: rule resources old and new, one of them in a module.

resource "aws_security_group_rule" "postgres" {
  security_group_id        = aws_security_group.db.id
  type                     = "ingress"
  protocol                 = "tcp"
  from_port                = 5432
  to_port                  = 5432
  source_security_group_id = aws_security_group.web.id
}

resource "aws_vpc_security_group_ingress_rule" "offices" {
  for_each          = toset(["192.0.2.0/24", "198.51.100.0/24"])
  security_group_id = aws_security_group.web.id
  description       = "Offices"
  ip_protocol       = "tcp"
  from_port         = 443
  to_port           = 443
  cidr_ipv4         = each.value
}

resource "aws_vpc_security_group_egress_rule" "inside" {
  count             = 2
  security_group_id = [aws_security_group.db.id, aws_security_group.web.id][count.index]
  ip_protocol       = "-1"
  cidr_ipv4         = aws_vpc.main.cidr_block
}

module "access" {
  source   = "./access"
  for_each = { db = aws_security_group.db.id, web = aws_security_group.web.id }
  group    = each.value
}
