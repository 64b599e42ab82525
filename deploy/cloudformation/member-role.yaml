AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  The role that nodegate assumes in a member account. Deploy it as a StackSet, in one region only:
  IAM roles are global.

Parameters:
  HubRoleArn:
    Type: String
    Description: The role that nodegate itself runs as.
    AllowedPattern: ^arn:[a-z-]+:iam::[0-9]{12}:role/.+$
  Owner:
    Type: String
    Description: The configuration's `owner`. The role can claim rules in no other name.
    AllowedPattern: ^[a-z0-9-]{1,32}$
  RoleName:
    Type: String
    Description: The configuration's `accounts.role`.
    Default: nodegate
    AllowedPattern: ^[\w+=,.@-]{1,64}$
  ExternalId:
    Type: String
    Description: The configuration's `accounts.external_id`, if it has one.
    Default: ""
  ReadOnly:
    Type: String
    Description: Allow only what `plan`, `status` and `explain` need.
    Default: "false"
    AllowedValues: ["false", "true"]
  Attach:
    Type: String
    Description: The configuration's `attach`.
    Default: "false"
    AllowedValues: ["false", "true"]
  SelfManaged:
    Type: String
    Description: >-
      With Attach, whether `discovery.nodes` has self-managed nodes. Until such a node has joined, IAM
      cannot tell it from other instances, so this allows changing the groups of any instance.
    Default: "false"
    AllowedValues: ["false", "true"]
  KeepRules:
    Type: String
    Description: Also allow `release --keep-rules`, which deletes claims.
    Default: "false"
    AllowedValues: ["false", "true"]

Conditions:
  HasExternalId: !Not [!Equals [!Ref ExternalId, ""]]
  Writes: !Equals [!Ref ReadOnly, "false"]
  Attaches: !Equals [!Ref Attach, "true"]
  WritesAndAttaches: !And [!Condition Writes, !Condition Attaches]
  HasSelfManaged: !Equals [!Ref SelfManaged, "true"]
  DeletesClaims: !Equals [!Ref KeepRules, "true"]

Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Ref RoleName
      Description: nodegate keeps the security groups of EKS nodes as declared.
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: !Ref HubRoleArn}
            Action: sts:AssumeRole
            Condition: !If
              - HasExternalId
              - StringEquals: {"sts:ExternalId": !Ref ExternalId}
              - !Ref AWS::NoValue
          # Under EKS Pod Identity the hub's session has tags, which pass on to this one.
          - Effect: Allow
            Principal: {AWS: !Ref HubRoleArn}
            Action: sts:TagSession
      # Together, what `nodegate iam-policy --for member` prints for `clusters: ["*"]`.
      Policies:
        - PolicyName: read
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: List
                Effect: Allow
                Action:
                  - eks:ListClusters
                  - ec2:DescribeLaunchTemplateVersions
                  - ec2:DescribeSecurityGroups
                  - ec2:DescribeSecurityGroupRules
                  - ec2:DescribeManagedPrefixLists
                  - ec2:DescribeNetworkInterfaces
                  - ec2:DescribeInstances
                Resource: ["*"]
              - Sid: ReadClusters
                Effect: Allow
                Action:
                  - eks:DescribeCluster
                  - eks:ListNodegroups
                Resource: ["arn:*:eks:*:*:cluster/*"]
              - Sid: ReadNodeGroups
                Effect: Allow
                Action: ["eks:DescribeNodegroup"]
                Resource: ["arn:*:eks:*:*:nodegroup/*/*"]
              - Sid: ReadPrefixLists
                Effect: Allow
                Action: ["ec2:GetManagedPrefixListEntries"]
                Resource: ["arn:*:ec2:*:*:prefix-list/*"]
        - !If
          - Writes
          - PolicyName: write
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Sid: AddClaimedRules
                  Effect: Allow
                  Action:
                    - ec2:AuthorizeSecurityGroupIngress
                    - ec2:AuthorizeSecurityGroupEgress
                  Resource: ["arn:*:ec2:*:*:security-group-rule/*"]
                  Condition:
                    ForAllValues:StringLike: {"aws:TagKeys": [!Sub "nodegate/${Owner}/*"]}
                    "Null": {"aws:TagKeys": "false"}
                - Sid: WriteGroups
                  Effect: Allow
                  Action:
                    - ec2:AuthorizeSecurityGroupIngress
                    - ec2:AuthorizeSecurityGroupEgress
                    - ec2:UpdateSecurityGroupRuleDescriptionsIngress
                    - ec2:UpdateSecurityGroupRuleDescriptionsEgress
                  Resource: ["arn:*:ec2:*:*:security-group/*"]
                - Sid: RemoveRules
                  Effect: Allow
                  Action:
                    - ec2:RevokeSecurityGroupIngress
                    - ec2:RevokeSecurityGroupEgress
                  Resource: ["arn:*:ec2:*:*:security-group/*"]
                - Sid: Claim
                  Effect: Allow
                  Action:
                    - ec2:CreateTags
                    - !If [DeletesClaims, "ec2:DeleteTags", !Ref "AWS::NoValue"]
                  Resource: ["arn:*:ec2:*:*:security-group-rule/*"]
                  Condition:
                    ForAllValues:StringLike: {"aws:TagKeys": [!Sub "nodegate/${Owner}/*"]}
                    "Null": {"aws:TagKeys": "false"}
          - !Ref AWS::NoValue
        - !If
          - WritesAndAttaches
          - PolicyName: attach
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Sid: CreateGroupsInVpcs
                  Effect: Allow
                  Action: ["ec2:CreateSecurityGroup"]
                  Resource: ["arn:*:ec2:*:*:vpc/*"]
                - Sid: CreateGroups
                  Effect: Allow
                  Action: ["ec2:CreateSecurityGroup"]
                  Resource: ["arn:*:ec2:*:*:security-group/*"]
                  Condition:
                    StringEquals: {"aws:RequestTag/nodegate/attached": "1"}
                    ForAllValues:StringLike:
                      aws:TagKeys: [nodegate/cluster, nodegate/node-group, nodegate/attached]
                    "Null": {"aws:TagKeys": "false"}
                - Sid: TagNewGroups
                  Effect: Allow
                  Action: ["ec2:CreateTags"]
                  Resource: ["arn:*:ec2:*:*:security-group/*"]
                  Condition:
                    StringEquals: {"ec2:CreateAction": CreateSecurityGroup}
                - Sid: DeleteOwnGroups
                  Effect: Allow
                  Action: ["ec2:DeleteSecurityGroup"]
                  Resource: ["arn:*:ec2:*:*:security-group/*"]
                  Condition:
                    StringEquals: {"aws:ResourceTag/nodegate/attached": "1"}
                - Sid: AttachGroups
                  Effect: Allow
                  Action: ["ec2:ModifyNetworkInterfaceAttribute"]
                  Resource:
                    - arn:*:ec2:*:*:network-interface/*
                    - arn:*:ec2:*:*:security-group/*
                - Sid: AttachToNodes
                  Effect: Allow
                  Action: ["ec2:ModifyNetworkInterfaceAttribute"]
                  Resource: ["arn:*:ec2:*:*:instance/*"]
                  Condition:
                    StringLike: {"aws:ResourceTag/eks:cluster-name": ["*"]}
                - !If
                  - HasSelfManaged
                  - Sid: AttachToAnyInstance
                    Effect: Allow
                    Action: ["ec2:ModifyNetworkInterfaceAttribute"]
                    Resource: ["arn:*:ec2:*:*:instance/*"]
                  - !Ref AWS::NoValue
          - !Ref AWS::NoValue

Outputs:
  RoleArn:
    Description: The role that nodegate assumes in this account.
    Value: !GetAtt Role.Arn
