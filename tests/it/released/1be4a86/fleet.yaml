account: '111111111111'
name: us-east-1
clusters:
  console:
    name: console
    status: ACTIVE
    vpc: vpc-0a1b2c3d4e5f60718
    security_group: sg-0e09ae678d8ac5d7d
    node_groups:
      db:
        name: db
        status: ACTIVE
        template:
        - lt-03ba05e260ab2b0aa
        - 1
  legacy:
    name: legacy
    status: ACTIVE
    vpc: vpc-0a1b2c3d4e5f60718
    security_group: sg-09440db243b9cb487
    node_groups:
      batch:
        name: batch
        status: ACTIVE
      web:
        name: web
        status: ACTIVE
  prod:
    name: prod
    status: ACTIVE
    vpc: vpc-0a1b2c3d4e5f60718
    security_group: sg-0145f6992c9375380
    control_plane_groups:
    - sg-0eee74544f66e137a
    node_groups:
      default:
        name: default
        status: ACTIVE
        remote_access: true
        remote_access_group: sg-0501b6211dc62b61f
    auto_mode:
    - general-purpose
groups:
  sg-0145f6992c9375380:
    id: sg-0145f6992c9375380
    name: eks-cluster-sg-prod-1204817263
    description: eks-cluster-sg-prod-1204817263
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      Name: eks-cluster-sg-prod-1204817263
      aws:eks:cluster-name: prod
      kubernetes.io/cluster/prod: owned
    rules:
    - id: sgr-0abc51660bfbede25
      permission: ingress all sg-0145f6992c9375380
      description: Allows EFA traffic, which is not matched by CIDR rules.
    - id: sgr-0cede4380fde7111b
      permission: egress all sg-0145f6992c9375380
      description: Allows EFA traffic, which is not matched by CIDR rules.
    - id: sgr-0d42e3b0c7766bccc
      permission: egress all 0.0.0.0/0
    - id: sgr-053219a0bc3cb30b1
      permission: ingress tcp 22 10.60.192.0/28
      description: SSH
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0d646694221b4cd8f
      permission: ingress tcp 443 10.60.192.0/28
      description: kubectl
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0d55f17f8295baadf
      permission: ingress tcp 15017 sg-0eee74544f66e137a
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0255d118ab355d6b8
      permission: ingress udp 53 sg-0145f6992c9375380
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-08e398623194aa5a5
      permission: ingress udp 53 sg-0501b6211dc62b61f
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0d27cdda89804052f
      permission: ingress udp 53 sg-0642976c69a6c28f2
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-055468d23240a2e2b
      permission: ingress udp 53 sg-0ddee23b566158137
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-00ea64a6ab7b4109a
      permission: ingress tcp 443 198.51.100.7/32
      tags:
        nodegate/platform/prod: until:2099-01-31T00:00:00Z
  sg-024b2fd84f7cde866:
    id: sg-024b2fd84f7cde866
    name: orders-db
    description: orders-db
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      nodegate/allow/data: 'true'
      nodegate/allow/platform: 'true'
    rules:
    - id: sgr-0e0e5d8d05123891b
      permission: ingress tcp 5432 10.9.0.0/24
      description: the keeper's own
    - id: sgr-09a1f7cead88b4cf8
      permission: ingress tcp 5432 sg-0ddee23b566158137
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0a4f298ab7efd74e0
      permission: ingress tcp 5432 sg-0f32423829bd68bdf
      tags:
        nodegate/platform/console: '1'
    - id: sgr-0e7798606ed06d6e9
      permission: ingress tcp 5432 sg-0b79f560ba7e13258
      tags:
        nodegate/data/legacy: '1'
  sg-0501b6211dc62b61f:
    id: sg-0501b6211dc62b61f
    name: eks-remoteAccess-069906ae4825d7511
    description: eks-remoteAccess-069906ae4825d7511
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      eks: default
      eks:nodegroup-name: default
    rules:
    - id: sgr-037159a4472dde636
      permission: ingress tcp 22 0.0.0.0/0
    - id: sgr-0b0699e560b91abe0
      permission: egress all 0.0.0.0/0
    - id: sgr-04d24cb72f0a2d9f7
      permission: ingress tcp 22 10.60.192.0/28
      description: SSH
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-02840c7e8eaa924ca
      permission: ingress tcp 15017 sg-0eee74544f66e137a
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-09139f58be399c2a5
      permission: ingress udp 53 sg-0145f6992c9375380
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0cad0e78972f55ae9
      permission: ingress udp 53 sg-0501b6211dc62b61f
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-07bf88f2c94e698e4
      permission: ingress udp 53 sg-0642976c69a6c28f2
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0d9c3cbaa6d09c7d5
      permission: ingress udp 53 sg-0ddee23b566158137
      tags:
        nodegate/platform/prod: '1'
  sg-0642976c69a6c28f2:
    id: sg-0642976c69a6c28f2
    name: prod-karpenter/gpu
    description: prod-karpenter/gpu
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      nodegate/cluster: prod
      nodegate/node-group: karpenter/gpu
    rules:
    - id: sgr-0bd1e9bdb28d98f1e
      permission: ingress tcp 22 10.60.192.0/28
      description: SSH
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0a17d438e0193f6d5
      permission: ingress tcp 9400 10.70.0.0/24
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-093204386ec1bc922
      permission: ingress tcp 15017 sg-0eee74544f66e137a
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0a2ca72720652322e
      permission: ingress udp 53 sg-0145f6992c9375380
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0041acc718d7c739d
      permission: ingress udp 53 sg-0501b6211dc62b61f
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0d60fd4474641201d
      permission: ingress udp 53 sg-0642976c69a6c28f2
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0fcb5a96ed331befa
      permission: ingress udp 53 sg-0ddee23b566158137
      tags:
        nodegate/platform/prod: '1'
  sg-074a184696d5fd786:
    id: sg-074a184696d5fd786
    name: nodegate-legacy-batch-0670d2479697
    description: 'nodegate: node group batch of cluster legacy'
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      nodegate/attached: '1'
      nodegate/cluster: legacy
      nodegate/node-group: batch
  sg-09440db243b9cb487:
    id: sg-09440db243b9cb487
    name: eks-cluster-sg-legacy-1204817263
    description: eks-cluster-sg-legacy-1204817263
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      Name: eks-cluster-sg-legacy-1204817263
      aws:eks:cluster-name: legacy
      kubernetes.io/cluster/legacy: owned
    rules:
    - id: sgr-0354868619ce5ad61
      permission: ingress all sg-09440db243b9cb487
      description: Allows EFA traffic, which is not matched by CIDR rules.
    - id: sgr-004b30f329281efec
      permission: egress all sg-09440db243b9cb487
      description: Allows EFA traffic, which is not matched by CIDR rules.
    - id: sgr-034675fa7da5d3a7e
      permission: egress all 0.0.0.0/0
    - id: sgr-0bbcfd7e3223f4b90
      permission: ingress tcp 22 10.60.192.0/28
      tags:
        nodegate/data/legacy: '1'
  sg-0b79f560ba7e13258:
    id: sg-0b79f560ba7e13258
    name: nodegate-legacy-web-57d3b34d3116
    description: 'nodegate: node group web of cluster legacy'
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      nodegate/attached: '1'
      nodegate/cluster: legacy
      nodegate/node-group: web
    rules:
    - id: sgr-0f785ea7e2e1b2933
      permission: ingress tcp 9092 sg-074a184696d5fd786
      tags:
        nodegate/data/legacy: '1'
  sg-0ddee23b566158137:
    id: sg-0ddee23b566158137
    name: prod-node-2026
    description: prod-node-2026
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      Name: prod-node
      karpenter.sh/discovery: prod
      kubernetes.io/cluster/prod: owned
    rules:
    - id: sgr-0b78d172340d06d91
      permission: ingress tcp 443 sg-0eee74544f66e137a
    - id: sgr-027b9e0d7a3b46e5d
      permission: ingress tcp 4443 sg-0eee74544f66e137a
    - id: sgr-07700260a4b04cd6f
      permission: ingress tcp 6443 sg-0eee74544f66e137a
    - id: sgr-014e9b582ea4045b7
      permission: ingress tcp 8443 sg-0eee74544f66e137a
    - id: sgr-0974d1513b4f80ff7
      permission: ingress tcp 9443 sg-0eee74544f66e137a
    - id: sgr-052b40f7adf6f4dd4
      permission: ingress tcp 10250 sg-0eee74544f66e137a
    - id: sgr-064c9760082bb3b28
      permission: ingress tcp 53 sg-0ddee23b566158137
    - id: sgr-0efd602d548a473ce
      permission: ingress udp 53 sg-0ddee23b566158137
    - id: sgr-059f65b79b9f2c5cf
      permission: ingress tcp 1025-65535 sg-0ddee23b566158137
    - id: sgr-05fb88a7b7eb82ed0
      permission: egress all 0.0.0.0/0
    - id: sgr-0b21f33e9321320af
      permission: ingress tcp 22 10.60.192.0/28
      description: SSH
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-08a3dbc851104d744
      permission: ingress tcp 8080 10.2.0.0/16
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0ca1a503875618ebc
      permission: ingress tcp 15017 sg-0eee74544f66e137a
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0e5331c24072f13cf
      permission: ingress udp 53 sg-0145f6992c9375380
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-00fbcf37dbbb3cd3f
      permission: ingress udp 53 sg-0501b6211dc62b61f
      tags:
        nodegate/platform/prod: '1'
    - id: sgr-0f230ed38797163a6
      permission: ingress udp 53 sg-0642976c69a6c28f2
      tags:
        nodegate/platform/prod: '1'
  sg-0e09ae678d8ac5d7d:
    id: sg-0e09ae678d8ac5d7d
    name: eks-cluster-sg-console-1204817263
    description: eks-cluster-sg-console-1204817263
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      Name: eks-cluster-sg-console-1204817263
      aws:eks:cluster-name: console
      kubernetes.io/cluster/console: owned
    rules:
    - id: sgr-02b5faf394aa2699e
      permission: ingress all sg-0e09ae678d8ac5d7d
      description: Allows EFA traffic, which is not matched by CIDR rules.
    - id: sgr-0342b8fe9e0f98e6e
      permission: egress all sg-0e09ae678d8ac5d7d
      description: Allows EFA traffic, which is not matched by CIDR rules.
    - id: sgr-00aed6499ab8e69fd
      permission: egress all 0.0.0.0/0
    - id: sgr-04f3ed863462c4a0f
      permission: ingress tcp 22 10.60.192.0/28
      description: SSH
      tags:
        nodegate/platform/console: '1'
    - id: sgr-08054f7aed0eb4125
      permission: ingress tcp 443 10.60.192.0/28
      description: kubectl
      tags:
        nodegate/platform/console: '1'
  sg-0eee74544f66e137a:
    id: sg-0eee74544f66e137a
    name: prod-cluster-2026
    description: prod-cluster-2026
    vpc: vpc-0a1b2c3d4e5f60718
    rules:
    - id: sgr-018460ee251ee2209
      permission: ingress tcp 443 sg-0ddee23b566158137
  sg-0f32423829bd68bdf:
    id: sg-0f32423829bd68bdf
    name: console-db-nodes
    description: console-db-nodes
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      nodegate/node-group: db
    rules:
    - id: sgr-032587a5de83dee90
      permission: ingress tcp 22 10.60.192.0/28
      description: SSH
      tags:
        nodegate/platform/console: '1'
        nodegate/platform/grant/console: grant:2095-06-10T06:42:43Z
    - id: sgr-0438223fab904f85c
      permission: ingress tcp 443 10.60.192.0/28
      tags:
        nodegate/platform/console: '1'
    - id: sgr-0d7baf08e6e338726
      permission: egress tcp 9000 192.0.2.7/32
      tags:
        nodegate/platform/console: until:2099-01-31T00:00:00Z
    - id: sgr-0206e4b9655d90977
      permission: ingress tcp 5433 10.60.192.7/32
      description: INC-1
      tags:
        nodegate/platform/console: grant:2095-06-10T06:42:43Z
templates:
  lt-03ba05e260ab2b0aa:
    name: console-db
    versions:
      1:
        groups:
        - sg-0e09ae678d8ac5d7d
        - sg-0f32423829bd68bdf
instances:
  i-019c320be47dc600b:
    id: i-019c320be47dc600b
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: legacy
      eks:eks-cluster-name: legacy
      karpenter.k8s.aws/ec2nodeclass: default
      karpenter.sh/nodepool: spot
      kubernetes.io/cluster/legacy: owned
  i-048f8f29f361b71c4:
    id: i-048f8f29f361b71c4
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: legacy
      eks:cluster-name: legacy
      eks:nodegroup-name: web
      kubernetes.io/cluster/legacy: owned
  i-04ea4ed12f2948b28:
    id: i-04ea4ed12f2948b28
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      Name: worker
      aws:autoscaling:groupName: legacy
      aws:eks:cluster-name: prod
      kubernetes.io/cluster/prod: owned
  i-06bd5ec065d3919d8:
    id: i-06bd5ec065d3919d8
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: prod
      eks:eks-cluster-name: prod
      karpenter.k8s.aws/ec2nodeclass: default
      karpenter.sh/nodepool: spot
      kubernetes.io/cluster/prod: owned
  i-078d88c69109c6262:
    id: i-078d88c69109c6262
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: console
      eks:cluster-name: console
      eks:nodegroup-name: db
      kubernetes.io/cluster/console: owned
  i-07e33ea636ebb5e8d:
    id: i-07e33ea636ebb5e8d
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: legacy
      eks:cluster-name: legacy
      eks:nodegroup-name: batch
      kubernetes.io/cluster/legacy: owned
  i-0abf3c01031af4fca:
    id: i-0abf3c01031af4fca
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: prod
      eks:cluster-name: prod
      eks:nodegroup-name: default
      kubernetes.io/cluster/prod: owned
  i-0c852c4206177b755:
    id: i-0c852c4206177b755
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: prod
      eks:eks-cluster-name: prod
      eks:kubernetes-node-class-name: default
      eks:kubernetes-node-pool-name: general-purpose
      kubernetes.io/cluster/prod: owned
    operated: true
  i-0ed923f4f14eccbad:
    id: i-0ed923f4f14eccbad
    state: running
    vpc: vpc-0a1b2c3d4e5f60718
    tags:
      aws:eks:cluster-name: prod
      eks:eks-cluster-name: prod
      karpenter.k8s.aws/ec2nodeclass: default
      karpenter.sh/nodepool: gpu
      kubernetes.io/cluster/prod: owned
interfaces:
  eni-0035bcd532e21920c:
    id: eni-0035bcd532e21920c
    vpc: vpc-0a1b2c3d4e5f60718
    card: 0
    device: 0
    groups:
    - sg-09440db243b9cb487
    addresses:
    - 10.0.0.11
    kind: interface
    description: Amazon EKS legacy
    requester_managed: true
  eni-004aa8263138f71a6:
    id: eni-004aa8263138f71a6
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-07e33ea636ebb5e8d
    card: 0
    device: 1
    groups:
    - sg-074a184696d5fd786
    - sg-09440db243b9cb487
    addresses:
    - 10.0.0.15
    kind: interface
    description: ''
  eni-0074181cdbb04ecc0:
    id: eni-0074181cdbb04ecc0
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-0ed923f4f14eccbad
    card: 0
    device: 0
    groups:
    - sg-0642976c69a6c28f2
    - sg-0ddee23b566158137
    addresses:
    - 10.0.0.4
    kind: interface
    description: ''
    tags:
      eks:eks-cluster-name: prod
      karpenter.k8s.aws/ec2nodeclass: default
      karpenter.sh/nodepool: gpu
  eni-00d5169033ff90887:
    id: eni-00d5169033ff90887
    vpc: vpc-0a1b2c3d4e5f60718
    card: 0
    device: 0
    groups:
    - sg-09440db243b9cb487
    addresses:
    - 10.0.0.10
    kind: interface
    description: Amazon EKS legacy
    requester_managed: true
  eni-011024732b6e72bd9:
    id: eni-011024732b6e72bd9
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-078d88c69109c6262
    card: 0
    device: 0
    groups:
    - sg-0e09ae678d8ac5d7d
    - sg-0f32423829bd68bdf
    addresses:
    - 10.0.0.18
    kind: interface
    description: ''
  eni-03d0261d89ca8b1e4:
    id: eni-03d0261d89ca8b1e4
    vpc: vpc-0a1b2c3d4e5f60718
    card: 0
    device: 0
    groups:
    - sg-0145f6992c9375380
    - sg-0eee74544f66e137a
    addresses:
    - 10.0.0.1
    kind: interface
    description: Amazon EKS prod
    requester_managed: true
  eni-0421d66928ac5406a:
    id: eni-0421d66928ac5406a
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-06bd5ec065d3919d8
    card: 0
    device: 0
    groups:
    - sg-0ddee23b566158137
    addresses:
    - 10.0.0.5
    kind: interface
    description: ''
    tags:
      eks:eks-cluster-name: prod
      karpenter.k8s.aws/ec2nodeclass: default
      karpenter.sh/nodepool: spot
  eni-09c118a88ded95c96:
    id: eni-09c118a88ded95c96
    vpc: vpc-0a1b2c3d4e5f60718
    card: 0
    device: 0
    groups:
    - sg-0145f6992c9375380
    - sg-0eee74544f66e137a
    addresses:
    - 10.0.0.2
    kind: interface
    description: Amazon EKS prod
    requester_managed: true
  eni-0a01d02c5f33ec796:
    id: eni-0a01d02c5f33ec796
    vpc: vpc-0a1b2c3d4e5f60718
    card: 0
    device: 0
    groups:
    - sg-0e09ae678d8ac5d7d
    addresses:
    - 10.0.0.8
    kind: interface
    description: Amazon EKS console
    requester_managed: true
  eni-0a9f6e16cc128cff1:
    id: eni-0a9f6e16cc128cff1
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-04ea4ed12f2948b28
    card: 0
    device: 0
    groups:
    - sg-0ddee23b566158137
    addresses:
    - 10.0.0.7
    kind: interface
    description: ''
  eni-0acad5a13ccc9cc30:
    id: eni-0acad5a13ccc9cc30
    vpc: vpc-0a1b2c3d4e5f60718
    card: 0
    device: 0
    groups:
    - sg-0e09ae678d8ac5d7d
    addresses:
    - 10.0.0.9
    kind: interface
    description: Amazon EKS console
    requester_managed: true
  eni-0b19bd2c4135d1519:
    id: eni-0b19bd2c4135d1519
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-07e33ea636ebb5e8d
    card: 0
    device: 0
    groups:
    - sg-074a184696d5fd786
    - sg-09440db243b9cb487
    addresses:
    - 10.0.0.14
    kind: interface
    description: ''
  eni-0b3e105602643bc68:
    id: eni-0b3e105602643bc68
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-048f8f29f361b71c4
    card: 0
    device: 0
    groups:
    - sg-09440db243b9cb487
    - sg-0b79f560ba7e13258
    addresses:
    - 10.0.0.12
    kind: interface
    description: ''
  eni-0d4571460882ce48b:
    id: eni-0d4571460882ce48b
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-048f8f29f361b71c4
    card: 0
    device: 1
    groups:
    - sg-09440db243b9cb487
    - sg-0b79f560ba7e13258
    addresses:
    - 10.0.0.13
    kind: interface
    description: ''
  eni-0d7e3eca46ada5d05:
    id: eni-0d7e3eca46ada5d05
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-019c320be47dc600b
    card: 0
    device: 0
    groups:
    - sg-09440db243b9cb487
    addresses:
    - 10.0.0.16
    kind: interface
    description: ''
    tags:
      eks:eks-cluster-name: legacy
      karpenter.k8s.aws/ec2nodeclass: default
      karpenter.sh/nodepool: spot
  eni-0e051dd60f566004a:
    id: eni-0e051dd60f566004a
    vpc: vpc-0a1b2c3d4e5f60718
    card: 0
    device: 0
    groups:
    - sg-024b2fd84f7cde866
    addresses:
    - 10.0.0.17
    kind: interface
    description: RDSNetworkInterface
    requester_managed: true
  eni-0e47186a29da17211:
    id: eni-0e47186a29da17211
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-0abf3c01031af4fca
    card: 0
    device: 0
    groups:
    - sg-0145f6992c9375380
    - sg-0501b6211dc62b61f
    addresses:
    - 10.0.0.3
    kind: interface
    description: ''
  eni-0fe8658c091fa5dc9:
    id: eni-0fe8658c091fa5dc9
    vpc: vpc-0a1b2c3d4e5f60718
    instance: i-0c852c4206177b755
    card: 0
    device: 0
    groups:
    - sg-0145f6992c9375380
    addresses:
    - 10.0.0.6
    kind: interface
    description: ''
rules_per_group: 60
groups_per_interface: 5
ids_given: 10891210465693648363
addresses_given: 18
