locals {
  offices = ["192.0.2.0/24", "198.51.100.0/24"]
}

resource "aws_eks_cluster" "main" {
  name = "prod"
}

resource "aws_eks_node_group" "workers" {
  for_each        = toset(["db", "web"])
  cluster_name    = aws_eks_cluster.main.name
  node_group_name = each.key
  remote_access {
    ec2_ssh_key = "admin"
  }
}

resource "aws_security_group_rule" "postgres" {
  security_group_id        = aws_eks_node_group.workers["db"].resources[0].remote_access_security_group_id
  source_security_group_id = aws_eks_node_group.workers["web"].resources.0.remote_access_security_group_id
  type                     = "ingress"
  protocol                 = "6"
  from_port                = 5432
  to_port                  = 5432
}

resource "aws_vpc_security_group_ingress_rule" "https" {
  count             = length(local.offices)
  security_group_id = aws_eks_node_group.workers["web"].resources[0].remote_access_security_group_id
  cidr_ipv4         = local.offices[count.index]
  ip_protocol       = "tcp"
  from_port         = 443
  to_port           = 443
}

resource "aws_vpc_security_group_egress_rule" "unused" {
  count             = length(local.offices) > 2 ? 1 : 0
  security_group_id = aws_security_group.cache.id
  cidr_ipv4         = "0.0.0.0/0"
  ip_protocol       = "-1"
}

resource "aws_security_group" "cache" {
  tags = { "nodegate/node-group" = "cache" }

  dynamic "ingress" {
    for_each = [6379, 26379]
    content {
      protocol        = "tcp"
      from_port       = ingress.value
      to_port         = ingress.value
      security_groups = [aws_eks_cluster.main.vpc_config[0].cluster_security_group_id]
    }
  }
}

resource "aws_security_group" "balancer" {
  ingress {
    protocol    = "tcp"
    from_port   = 80
    to_port     = 80
    cidr_blocks = ["0.0.0.0/0"]
  }
}
