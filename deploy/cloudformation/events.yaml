AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  The events that make nodegate look at a cluster at once. Deploy it first without HubBusArn, which
  makes the queue; then with it, in each other account and region that has clusters.

Parameters:
  HubBusArn:
    Type: String
    Description: Empty for the stack that holds the queue. Elsewhere, that stack's output BusArn.
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:events:[a-z0-9-]+:[0-9]{12}:event-bus/.+)?$
  OrganizationId:
    Type: String
    Description: For the stack that holds the queue, the organization whose accounts may send to it.
    Default: ""
    AllowedPattern: ^(o-[a-z0-9]{10,32})?$

Conditions:
  IsHub: !Equals [!Ref HubBusArn, ""]
  IsSpoke: !Not [!Condition IsHub]
  AdmitsOrganization: !And [!Condition IsHub, !Not [!Equals [!Ref OrganizationId, ""]]]

Resources:
  Queue:
    Type: AWS::SQS::Queue
    Condition: IsHub
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      SqsManagedSseEnabled: true
      # A daemon that starts looks at everything, so an old message tells it nothing.
      MessageRetentionPeriod: 900

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: IsHub
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn: [!GetAtt Changes.Arn, !GetAtt Forwarded.Arn, !GetAtt Heartbeat.Arn]

  Changes:
    Type: AWS::Events::Rule
    Properties:
      Description: Calls that change a rule, a tag, an interface or a node group, and nodes that start.
      EventPattern:
        $or:
          - source: [aws.ec2]
            detail-type: [AWS API Call via CloudTrail]
            detail:
              eventName:
                - AuthorizeSecurityGroupIngress
                - AuthorizeSecurityGroupEgress
                - RevokeSecurityGroupIngress
                - RevokeSecurityGroupEgress
                - ModifySecurityGroupRules
                - UpdateSecurityGroupRuleDescriptionsIngress
                - UpdateSecurityGroupRuleDescriptionsEgress
                - DeleteSecurityGroup
                - CreateTags
                - DeleteTags
                - ModifyNetworkInterfaceAttribute
                - ModifyInstanceAttribute
          - source: [aws.eks]
            detail-type: [AWS API Call via CloudTrail]
            detail:
              eventName:
                - CreateCluster
                - DeleteCluster
                - UpdateClusterConfig
                - CreateNodegroup
                - DeleteNodegroup
                - UpdateNodegroupConfig
                - UpdateNodegroupVersion
          - source: [aws.ec2]
            detail-type: [EC2 Instance State-change Notification]
            detail:
              state: [running]
      Targets:
        - !If
          - IsHub
          - {Id: queue, Arn: !GetAtt Queue.Arn}
          - {Id: hub, Arn: !Ref HubBusArn, RoleArn: !GetAtt Forwarder.Arn}

  Heartbeat:
    Type: AWS::Events::Rule
    Condition: IsHub
    Properties:
      Description: Tells a quiet fleet from a queue that nothing reaches.
      ScheduleExpression: rate(5 minutes)
      Targets: [{Id: queue, Arn: !GetAtt Queue.Arn}]

  # A rule cannot send to a queue in another region, but it can to a bus.
  Bus:
    Type: AWS::Events::EventBus
    Condition: IsHub
    Properties:
      Name: !Ref AWS::StackName

  BusPolicy:
    Type: AWS::Events::EventBusPolicy
    Condition: AdmitsOrganization
    Properties:
      EventBusName: !Ref Bus
      StatementId: Organization
      Statement:
        Effect: Allow
        Principal: "*"
        Action: events:PutEvents
        Resource: !GetAtt Bus.Arn
        Condition:
          StringEquals: {"aws:PrincipalOrgID": !Ref OrganizationId}

  Forwarded:
    Type: AWS::Events::Rule
    Condition: IsHub
    Properties:
      Description: What the other accounts and regions send.
      EventBusName: !Ref Bus
      EventPattern:
        source: [aws.ec2, aws.eks]
      Targets: [{Id: queue, Arn: !GetAtt Queue.Arn}]

  Forwarder:
    Type: AWS::IAM::Role
    Condition: IsSpoke
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {"aws:SourceAccount": !Ref AWS::AccountId}
      Policies:
        - PolicyName: forward
          PolicyDocument:
            Version: "2012-10-17"
            Statement: [{Effect: Allow, Action: "events:PutEvents", Resource: !Ref HubBusArn}]

Outputs:
  QueueUrl:
    Condition: IsHub
    Description: For --events-queue.
    Value: !Ref Queue
  BusArn:
    Condition: IsHub
    Description: For HubBusArn in the other accounts and regions.
    Value: !GetAtt Bus.Arn
