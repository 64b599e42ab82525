account: '111111111111'
name: us-east-1
clusters:
  console:
    name: console
    status: ACTIVE
    vpc: vpc-0a1b2c3d4e5f60718
    security_group: sg-0145f6992c9375380
    node_groups:
      batch:
        name: batch
        status: ACTIVE
      db:
        name: db
        status: ACTIVE
        template:
        - lt-0d582b1f45e6e3025
        - 1
      default:
        name: default
        status: ACTIVE
        remote_access: true
        remote_access_group: sg-0ddee23b566158137
      web:
        name: web
        status: ACTIVE
  module:
    name: module
    status: ACTIVE
    vpc: vpc-0a1b2c3d4e5f60718
    security_group: sg-0fde2469cd1dd9fcb
    control_plane_groups:
    - sg-0e8493ef34443c47f
    node_groups:
      db:
        name: db
        status: ACTIVE
        template:
        - lt-052a72144f5775678
        - 1
      web:
        name: web
        status: ACTIVE
        template:
        - lt-030135b701d4ca4a8
        - 1
groups:
  sg-0145f6992c9375380:
    id: sg-0145f6992c9375380
    name: eks-cluster-sg-console-1204817263
    description: eks-cluster-sg-console-1204817263
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      Name: eks-cluster-sg-console-1204817263
      aws:eks:cluster-name: console
      karpenter.sh/discovery: console
      kubernetes.io/cluster/console: owned
    rules:
    - id: sgr-0abc51660bfbede25
      permission: ingress all sg-0145f6992c9375380
      description: Allows EFA traffic, which is not matched by CIDR rules.
    - id: sgr-0cede4380fde7111b
      permission: egress all sg-0145f6992c9375380
      description: Allows EFA traffic, which is not matched by CIDR rules.
    - id: sgr-0d42e3b0c7766bccc
      permission: egress all 0.0.0.0/0
    - id: sgr-04d24cb72f0a2d9f7
      permission: ingress tcp 22 10.60.192.0/28
      description: SSH
      tags:
        nodegate/data/console: '1'
        nodegate/platform/console: '1'
    - id: sgr-02840c7e8eaa924ca
      permission: ingress tcp 8080 10.2.0.0/16
      tags:
        nodegate/platform/console: '1'
  sg-01e790bc7dcad4b98:
    id: sg-01e790bc7dcad4b98
    name: console-db-nodes
    description: console-db-nodes
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      nodegate/node-group: db
    rules:
    - id: sgr-08e398623194aa5a5
      permission: ingress tcp 22 10.60.192.0/28
      description: SSH
      tags:
        nodegate/data/console: '1'
        nodegate/platform/console: '1'
    - id: sgr-0d27cdda89804052f
      permission: ingress tcp 5432 10.1.0.0/16
      tags:
        nodegate/platform/console: '1'
    - id: sgr-055468d23240a2e2b
      permission: ingress tcp 6000 10.4.0.0/16
      tags:
        nodegate/data/console: '1'
        nodegate/platform/console: '0'
    - id: sgr-00ea64a6ab7b4109a
      permission: egress tcp 9000 192.0.2.7/32
      tags:
        nodegate/platform/console: '1'
  sg-036ca1db5750ddf6a:
    id: sg-036ca1db5750ddf6a
    name: module-karpenter
    description: module-karpenter
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      karpenter.sh/discovery: module
  sg-03822b1a0bcc5d052:
    id: sg-03822b1a0bcc5d052
    name: nodegate-console-web-4fc8f03399a7
    description: 'nodegate: node group web of cluster console'
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      nodegate/attached: '1'
      nodegate/cluster: console
      nodegate/node-group: web
    rules:
    - id: sgr-0438223fab904f85c
      permission: ingress tcp 9092 sg-0be64865579489a02
      tags:
        nodegate/data/console: '1'
  sg-04c19f719d4e21366:
    id: sg-04c19f719d4e21366
    name: module-db
    description: module-db
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      nodegate/cluster: module
      nodegate/node-group: db
    rules:
    - id: sgr-0e0e5d8d05123891b
      permission: ingress tcp 22 10.60.192.0/28
      description: SSH
      tags:
        nodegate/platform/module: '1'
    - id: sgr-078a1a33443b55306
      permission: ingress udp 7946 sg-04c19f719d4e21366
      tags:
        nodegate/platform/module: '1'
    - id: sgr-053219a0bc3cb30b1
      permission: egress tcp 9000 192.0.2.7/32
      tags:
        nodegate/platform/module: '1'
  sg-05115dd788ce50f30:
    id: sg-05115dd788ce50f30
    name: module-node-2026
    description: module-node-2026
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      Name: module-node
      kubernetes.io/cluster/module: owned
    rules:
    - id: sgr-0bb4fd87ee1682833
      permission: ingress tcp 443 sg-0e8493ef34443c47f
    - id: sgr-0f6716baf8c72ddd6
      permission: ingress tcp 4443 sg-0e8493ef34443c47f
    - id: sgr-02b5faf394aa2699e
      permission: ingress tcp 6443 sg-0e8493ef34443c47f
    - id: sgr-0342b8fe9e0f98e6e
      permission: ingress tcp 8443 sg-0e8493ef34443c47f
    - id: sgr-00aed6499ab8e69fd
      permission: ingress tcp 9443 sg-0e8493ef34443c47f
    - id: sgr-032845ae3fac70ed0
      permission: ingress tcp 10250 sg-0e8493ef34443c47f
    - id: sgr-029fbf0d1224630fd
      permission: ingress tcp 53 sg-05115dd788ce50f30
    - id: sgr-09757454c789b3b87
      permission: ingress udp 53 sg-05115dd788ce50f30
    - id: sgr-0c47ee5a52c30f27b
      permission: ingress tcp 1025-65535 sg-05115dd788ce50f30
    - id: sgr-02a256ea49e17a7bd
      permission: egress all 0.0.0.0/0
    - id: sgr-0d646694221b4cd8f
      permission: ingress tcp 22 10.60.192.0/28
      description: SSH
      tags:
        nodegate/platform/module: '1'
    - id: sgr-0d55f17f8295baadf
      permission: ingress tcp 8080 10.2.0.0/16
      tags:
        nodegate/platform/module: '1'
    - id: sgr-0255d118ab355d6b8
      permission: ingress udp 7946 sg-05115dd788ce50f30
      tags:
        nodegate/platform/module: '1'
  sg-0be64865579489a02:
    id: sg-0be64865579489a02
    name: nodegate-console-batch-cbbee35db87f
    description: 'nodegate: node group batch of cluster console'
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      nodegate/attached: '1'
      nodegate/cluster: console
      nodegate/node-group: batch
    rules:
    - id: sgr-0d7baf08e6e338726
      permission: ingress tcp 9100 10.3.0.0/16
      tags:
        nodegate/data/console: '1'
  sg-0ddee23b566158137:
    id: sg-0ddee23b566158137
    name: eks-remoteAccess-0295d350fb63ca4cc
    description: eks-remoteAccess-0295d350fb63ca4cc
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      eks: default
      eks:nodegroup-name: default
    rules:
    - id: sgr-0b78d172340d06d91
      permission: egress all 0.0.0.0/0
    - id: sgr-08054f7aed0eb4125
      permission: ingress tcp 22 10.60.192.0/28
      description: SSH
      tags:
        nodegate/data/console: '1'
        nodegate/platform/console: '1'
    - id: sgr-09a1f7cead88b4cf8
      permission: ingress tcp 5433 sg-01e790bc7dcad4b98
      tags:
        nodegate/platform/console: '1'
  sg-0e8493ef34443c47f:
    id: sg-0e8493ef34443c47f
    name: module-cluster-2026
    description: module-cluster-2026
    vpc: vpc-0a1b2c3d4e5f60718
    rules:
    - id: sgr-09cdd5067db8e4c5a
      permission: ingress tcp 443 sg-05115dd788ce50f30
  sg-0f0eccfc6ae1e2750:
    id: sg-0f0eccfc6ae1e2750
    name: module-db
    description: module-db
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      nodegate/node-group: db
    rules:
    - id: sgr-04f3ed863462c4a0f
      permission: ingress tcp 5432 10.1.0.0/16
      tags:
        nodegate/platform/module: '1'
  sg-0fde2469cd1dd9fcb:
    id: sg-0fde2469cd1dd9fcb
    name: eks-cluster-sg-module-1204817263
    description: eks-cluster-sg-module-1204817263
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      Name: eks-cluster-sg-module-1204817263
      aws:eks:cluster-name: module
      kubernetes.io/cluster/module: owned
    rules:
    - id: sgr-05f808d16797f125c
      permission: ingress all sg-0fde2469cd1dd9fcb
      description: Allows EFA traffic, which is not matched by CIDR rules.
    - id: sgr-03a263bb857adf646
      permission: egress all sg-0fde2469cd1dd9fcb
      description: Allows EFA traffic, which is not matched by CIDR rules.
    - id: sgr-082d4d2b2b133e750
      permission: egress all 0.0.0.0/0
templates:
  lt-030135b701d4ca4a8:
    name: module-web
    versions:
      1:
        groups:
        - sg-05115dd788ce50f30
  lt-052a72144f5775678:
    name: module-db
    versions:
      1:
        groups:
        - sg-05115dd788ce50f30
        - sg-0f0eccfc6ae1e2750
  lt-0d582b1f45e6e3025:
    name: console-db
    versions:
      1:
        groups:
        - sg-0145f6992c9375380
        - sg-01e790bc7dcad4b98
instances:
  i-008d3e54b027fd839:
    id: i-008d3e54b027fd839
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: console
      eks:eks-cluster-name: console
      karpenter.k8s.aws/ec2nodeclass: default
      karpenter.sh/nodepool: general
      kubernetes.io/cluster/console: owned
  i-00ac53e7f598abdeb:
    id: i-00ac53e7f598abdeb
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: console
      eks:cluster-name: console
      eks:nodegroup-name: web
      kubernetes.io/cluster/console: owned
  i-03622b5e57d2212a0:
    id: i-03622b5e57d2212a0
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: module
      eks:cluster-name: module
      eks:nodegroup-name: db
      kubernetes.io/cluster/module: owned
  i-04f4ec93b05cf4449:
    id: i-04f4ec93b05cf4449
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: module
      eks:eks-cluster-name: module
      karpenter.k8s.aws/ec2nodeclass: default
      karpenter.sh/nodepool: spot
      kubernetes.io/cluster/module: owned
  i-06767bf261462cbbc:
    id: i-06767bf261462cbbc
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: console
      eks:cluster-name: console
      eks:nodegroup-name: db
      kubernetes.io/cluster/console: owned
  i-08481a23a0ce52163:
    id: i-08481a23a0ce52163
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      Name: worker
      aws:autoscaling:groupName: legacy
      aws:eks:cluster-name: module
      kubernetes.io/cluster/module: owned
  i-092f6adbe7df2643e:
    id: i-092f6adbe7df2643e
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: console
      eks:cluster-name: console
      eks:nodegroup-name: batch
      kubernetes.io/cluster/console: owned
  i-0986fcffc4b8d709a:
    id: i-0986fcffc4b8d709a
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: console
      eks:cluster-name: console
      eks:nodegroup-name: web
      kubernetes.io/cluster/console: owned
  i-0a2f8c111dd9c15f3:
    id: i-0a2f8c111dd9c15f3
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: console
      eks:cluster-name: console
      eks:nodegroup-name: default
      kubernetes.io/cluster/console: owned
  i-0f7241a2b3a8950df:
    id: i-0f7241a2b3a8950df
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: module
      eks:cluster-name: module
      eks:nodegroup-name: web
      kubernetes.io/cluster/module: owned
interfaces:
  eni-01e61a8e47e3f4eda:
    id: eni-01e61a8e47e3f4eda
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-06767bf261462cbbc
    groups:
    - sg-0145f6992c9375380
    - sg-01e790bc7dcad4b98
    addresses:
    - 10.0.0.4
    kind: interface
  eni-024433422c63cfd8f:
    id: eni-024433422c63cfd8f
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-00ac53e7f598abdeb
    groups:
    - sg-0145f6992c9375380
    - sg-03822b1a0bcc5d052
    addresses:
    - 10.0.0.5
    kind: interface
  eni-026136995f7416ade:
    id: eni-026136995f7416ade
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-04f4ec93b05cf4449
    groups:
    - sg-036ca1db5750ddf6a
    addresses:
    - 10.0.0.14
    kind: interface
    tags:
      eks:eks-cluster-name: module
      karpenter.k8s.aws/ec2nodeclass: default
      karpenter.sh/nodepool: spot
  eni-029dc9186833d8892:
    id: eni-029dc9186833d8892
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-092f6adbe7df2643e
    groups:
    - sg-0145f6992c9375380
    - sg-0be64865579489a02
    addresses:
    - 10.0.0.7
    kind: interface
  eni-03075ba44d634c59b:
    id: eni-03075ba44d634c59b
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-0986fcffc4b8d709a
    groups:
    - sg-0145f6992c9375380
    - sg-03822b1a0bcc5d052
    addresses:
    - 10.0.0.6
    kind: interface
  eni-03d0261d89ca8b1e4:
    id: eni-03d0261d89ca8b1e4
    vpc: vpc-0a1b2c3d4e5f60718
    groups:
    - sg-0145f6992c9375380
    addresses:
    - 10.0.0.1
    kind: interface
    description: Amazon EKS console
    requester_managed: true
  eni-03e39b22ef1c0b7a5:
    id: eni-03e39b22ef1c0b7a5
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-008d3e54b027fd839
    groups:
    - sg-0145f6992c9375380
    addresses:
    - 10.0.0.8
    kind: interface
    tags:
      eks:eks-cluster-name: console
      karpenter.k8s.aws/ec2nodeclass: default
      karpenter.sh/nodepool: general
  eni-040f52838881b8a1a:
    id: eni-040f52838881b8a1a
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-03622b5e57d2212a0
    groups:
    - sg-05115dd788ce50f30
    - sg-0f0eccfc6ae1e2750
    addresses:
    - 10.0.0.11
    kind: interface
  eni-0421d66928ac5406a:
    id: eni-0421d66928ac5406a
    vpc: vpc-0a1b2c3d4e5f60718
    groups:
    - sg-0e8493ef34443c47f
    - sg-0fde2469cd1dd9fcb
    addresses:
    - 10.0.0.10
    kind: interface
    description: Amazon EKS module
    requester_managed: true
  eni-09c118a88ded95c96:
    id: eni-09c118a88ded95c96
    vpc: vpc-0a1b2c3d4e5f60718
    groups:
    - sg-0145f6992c9375380
    addresses:
    - 10.0.0.2
    kind: interface
    description: Amazon EKS console
    requester_managed: true
  eni-0b3e105602643bc68:
    id: eni-0b3e105602643bc68
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-03622b5e57d2212a0
    device: 1
    groups:
    - sg-04c19f719d4e21366
    addresses:
    - 10.0.0.12
    kind: interface
    custom: true
  eni-0d4f9d67c8e89ed2d:
    id: eni-0d4f9d67c8e89ed2d
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-0a2f8c111dd9c15f3
    groups:
    - sg-0145f6992c9375380
    - sg-0ddee23b566158137
    addresses:
    - 10.0.0.3
    kind: interface
  eni-0dba0bb1daa4ba995:
    id: eni-0dba0bb1daa4ba995
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-08481a23a0ce52163
    groups:
    - sg-05115dd788ce50f30
    addresses:
    - 10.0.0.15
    kind: interface
  eni-0dcd155215aadf1c0:
    id: eni-0dcd155215aadf1c0
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-0f7241a2b3a8950df
    groups:
    - sg-05115dd788ce50f30
    addresses:
    - 10.0.0.13
    kind: interface
  eni-0e8d3286f7d4c0e94:
    id: eni-0e8d3286f7d4c0e94
    vpc: vpc-0a1b2c3d4e5f60718
    groups:
    - sg-0e8493ef34443c47f
    - sg-0fde2469cd1dd9fcb
    addresses:
    - 10.0.0.9
    kind: interface
    description: Amazon EKS module
    requester_managed: true
rules_per_group: 60
groups_per_interface: 5
ids_given: 10891210465693648339
addresses_given: 15
