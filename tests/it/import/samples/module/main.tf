variable "environment" {
  type = string
}

variable "webhooks" {
  type = map(object({
    port     = number
    protocol = optional(string, "tcp")
  }))
}

locals {
  name = "shop-${var.environment}"
  webhooks = {
    for name, hook in var.webhooks : "webhook_${name}" => {
      description = format("%s webhook", name)
      type        = "ingress"
      protocol    = hook.protocol
      from_port   = hook.port
      to_port     = try(hook.last_port, hook.port)
      cidr_blocks = [for index in range(2) : cidrsubnet(aws_vpc.main.cidr_block, 8, index + 1)]
    }
  }
}

resource "aws_vpc" "main" {
  cidr_block = "10.20.0.0/16"
}

resource "aws_security_group" "balancer" {
  name   = "${local.name}-balancer"
  vpc_id = aws_vpc.main.id
}

module "eks" {
  source = "terraform-aws-modules/eks/aws"
  name   = local.name

  node_security_group_additional_rules = merge(local.webhooks, {
    between_nodes = { protocol = "-1", from_port = 0, to_port = 0, self = true }
    from_balancer = {
      from_port                = 30000
      to_port                  = 32767
      source_security_group_id = aws_security_group.balancer.id
    }
  })
}
