# Beyond the VPC, the nodes reach S3 and nothing else.

owner: platform
clusters: [prod]
exclusive: {egress: true, shared: true}
rules:
  vpc:
    node_group: all
    description: the VPC and its endpoints
    type: egress
    protocol: all
    cidr_blocks: 10.0.0.0/16
  s3:
    node_group: all
    description: S3
    type: egress
    protocol: tcp
    ports: 443
    prefix_list_names: aws/s3
