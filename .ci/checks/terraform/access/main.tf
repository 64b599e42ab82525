variable "group" {
  type = string
}

resource "aws_security_group_rule" "ssh" {
  security_group_id = var.group
  description       = "SSH"
  type              = "ingress"
  protocol          = "tcp"
  from_port         = 22
  to_port           = 22
  cidr_blocks       = ["10.60.192.0/28", "10.60.193.0/28"]
}
