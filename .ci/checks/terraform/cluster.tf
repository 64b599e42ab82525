# What stays with Terraform: the cluster, its node groups and their security groups.

locals {
  role = "arn:aws:iam::123456789012:role/unused"
}

resource "aws_vpc" "main" {
  cidr_block = "10.20.0.0/16"
}

resource "aws_subnet" "main" {
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.20.0.0/20"
}

resource "aws_security_group" "db" {
  name   = "db"
  vpc_id = aws_vpc.main.id
  tags   = { "nodegate/node-group" = "db", "nodegate/cluster" = "prod" }
}

resource "aws_security_group" "web" {
  name   = "web"
  vpc_id = aws_vpc.main.id
  tags   = { "nodegate/node-group" = "web", "nodegate/cluster" = "prod" }
}

resource "aws_security_group" "cache" {
  name   = "cache"
  vpc_id = aws_vpc.main.id
  tags   = { "nodegate/node-group" = "cache", "nodegate/cluster" = "prod" }

  ingress { # inline
    protocol    = "tcp"
    from_port   = 6379
    to_port     = 6379
    cidr_blocks = [aws_vpc.main.cidr_block]
  } # inline
}

# No node carries this one, so its rule stays too.
resource "aws_security_group" "balancer" {
  name   = "balancer"
  vpc_id = aws_vpc.main.id
}

resource "aws_vpc_security_group_ingress_rule" "public" {
  security_group_id = aws_security_group.balancer.id
  ip_protocol       = "tcp"
  from_port         = 443
  to_port           = 443
  cidr_ipv4         = "0.0.0.0/0"
}

resource "aws_launch_template" "nodes" {
  for_each = {
    db    = aws_security_group.db.id
    web   = aws_security_group.web.id
    cache = aws_security_group.cache.id
  }
  name                   = "nodes-${each.key}"
  vpc_security_group_ids = [each.value]
}

resource "aws_eks_cluster" "main" {
  name     = "prod"
  role_arn = local.role
  vpc_config {
    subnet_ids = [aws_subnet.main.id]
  }
  # moto does not read back all that it was given.
  lifecycle {
    ignore_changes = all
  }
}

resource "aws_eks_node_group" "nodes" {
  for_each        = toset(["db", "web", "cache"])
  cluster_name    = aws_eks_cluster.main.name
  node_group_name = each.key
  node_role_arn   = local.role
  subnet_ids      = [aws_subnet.main.id]
  launch_template {
    id      = aws_launch_template.nodes[each.key].id
    version = "1"
  }
  scaling_config {
    min_size     = 0
    desired_size = 0
    max_size     = 1
  }
  lifecycle {
    ignore_changes = all
  }
}
