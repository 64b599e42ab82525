apiVersion: v2
name: nodegate
description: Keeps the security groups of EKS managed node groups as declared
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [aws, eks, security-groups]
