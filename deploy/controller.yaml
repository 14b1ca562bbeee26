AWSTemplateFormatVersion: "2010-09-09"
Description: Two ecs-roll controllers for one ECS cluster, as an ordinary Fargate service in that cluster

Parameters:
  Cluster:
    Type: String
    Description: The name of the cluster to reconcile
    AllowedPattern: "[A-Za-z0-9_-]{1,255}"
  Image:
    Type: String
    Description: An image built from ecs-roll's Dockerfile
    MinLength: 1
  Architecture:
    Type: String
    Description: The image's CPU architecture
    AllowedValues: [X86_64, ARM64]
    Default: X86_64
  Subnets:
    Type: List<AWS::EC2::Subnet::Id>
    Description: Subnets in two or more zones, from which AWS's APIs and the image can be reached
  SecurityGroups:
    Type: List<AWS::EC2::SecurityGroup::Id>
    Description: These must allow outbound HTTPS. Open port 9090 only to the /metrics scraper
  AssignPublicIp:
    Type: String
    Description: ENABLED for public subnets with no NAT gateway
    AllowedValues: [DISABLED, ENABLED]
    Default: DISABLED
  PassableRoles:
    Type: CommaDelimitedList
    Description: >-
      The ARNs of the task, execution and infrastructure roles that your services use; * matches
      any text. Any principal that can apply to this cluster can run a task as any of them
    AllowedPattern: "arn:.+"
  CreateTable:
    Type: String
    Description: >-
      false if this account and Region already have the table ecs-roll, from another stack or from
      an earlier apply
    AllowedValues: ["true", "false"]
    Default: "true"
  ReleaseTopics:
    Type: CommaDelimitedList
    Description: The ARNs of the SNS topics that the Account manifest notifies, if any
    Default: ""
  AlarmTopic:
    Type: String
    Description: The ARN of an SNS topic to notify when no controller is running, if any
    Default: ""

Conditions:
  CreatesTable: !Equals [!Ref CreateTable, "true"]
  HasReleaseTopics: !Not [!Equals [!Join ["", !Ref ReleaseTopics], ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopic, ""]]

Resources:
  Table:
    Type: AWS::DynamoDB::Table
    Condition: CreatesTable
    # The table stores every cluster's desired state, so it is retained when the stack is deleted.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: ecs-roll
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: cluster, AttributeType: S}
        - {AttributeName: id, AttributeType: S}
      KeySchema:
        - {AttributeName: cluster, KeyType: HASH}
        - {AttributeName: id, KeyType: RANGE}
      DeletionProtectionEnabled: true
      PointInTimeRecoverySpecification:
        PointInTimeRecoveryEnabled: true

  LogGroup:
    Type: AWS::Logs::LogGroup
    # The logs are needed to diagnose a failed stack creation.
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: 30

  ExecutionRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: ecs-tasks.amazonaws.com}
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonECSTaskExecutionRolePolicy

  # The actions of `ecs-roll iam-policy --role controller`, for any service of the cluster.
  ControllerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: ecs-tasks.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
      Policies:
        - PolicyName: ecs-roll
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadWhatAwsDoesNotScope
                Effect: Allow
                Action:
                  - application-autoscaling:DescribeScalableTargets
                  - cloudwatch:DescribeAlarms
                  - cloudwatch:GetMetricStatistics
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeInstances
                  - ec2:DescribeNetworkInterfaces
                  - ec2:DescribeSecurityGroups
                  - ec2:DescribeSubnets
                  - ecs:DescribeTaskDefinition
                  - ecs:ListClusters
                  - elasticloadbalancing:DescribeLoadBalancerAttributes
                  - elasticloadbalancing:DescribeTargetGroupAttributes
                  - elasticloadbalancing:DescribeTargetGroups
                  - elasticloadbalancing:DescribeTargetHealth
                  - logs:DescribeLogGroups
                  - servicequotas:ListServiceQuotas
                  - sts:GetCallerIdentity
                Resource: "*"
              - Sid: CreateTheTable
                Effect: Allow
                Action:
                  - dynamodb:CreateTable
                  - dynamodb:UpdateContinuousBackups
                Resource: !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/ecs-roll
              - Sid: KeepTheClustersRecords
                Effect: Allow
                Action:
                  - dynamodb:DeleteItem
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:Query
                Resource: !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/ecs-roll
                Condition:
                  ForAllValues:StringEquals:
                    dynamodb:LeadingKeys: [!Ref Cluster]
              - Sid: RunTheCluster
                Effect: Allow
                Action:
                  - ecs:CreateService
                  - ecs:DeleteService
                  - ecs:DescribeClusters
                  - ecs:DescribeContainerInstances
                  - ecs:DescribeServices
                  - ecs:DescribeTasks
                  - ecs:ListContainerInstances
                  - ecs:StopTask
                  - ecs:UpdateService
                Resource:
                  - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/${Cluster}
                  - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:container-instance/${Cluster}/*
                  - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:service/${Cluster}/*
                  - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task/${Cluster}/*
              - Sid: LaunchInTheCluster
                Effect: Allow
                Action:
                  - ecs:ListTasks
                  - ecs:RunTask
                Resource: "*"
                Condition:
                  ArnEquals:
                    ecs:cluster: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/${Cluster}
              - Sid: PinDigests
                Effect: Allow
                Action:
                  - ecs:RegisterTaskDefinition
                Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task-definition/*
              - Sid: TagOnCreation
                Effect: Allow
                Action:
                  - ecs:TagResource
                Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:*
                Condition:
                  StringEquals:
                    ecs:CreateAction: [CreateService, RegisterTaskDefinition, RunTask]
              - Sid: PassTheServicesRoles
                Effect: Allow
                Action:
                  - iam:PassRole
                Resource: !Ref PassableRoles
                Condition:
                  StringEquals:
                    iam:PassedToService: [ecs-tasks.amazonaws.com, ecs.amazonaws.com]
              - Sid: CheckImages
                Effect: Allow
                Action:
                  - ecr:DescribeImages
                Resource: !Sub arn:${AWS::Partition}:ecr:${AWS::Region}:${AWS::AccountId}:repository/*
              - Sid: RegisterTargets
                Effect: Allow
                Action:
                  - elasticloadbalancing:DeregisterTargets
                  - elasticloadbalancing:RegisterTargets
                Resource: !Sub arn:${AWS::Partition}:elasticloadbalancing:${AWS::Region}:${AWS::AccountId}:targetgroup/*
              - Sid: RegisterInstances
                Effect: Allow
                Action:
                  - servicediscovery:DeregisterInstance
                  - servicediscovery:GetOperation
                  - servicediscovery:GetService
                  - servicediscovery:ListInstances
                  - servicediscovery:RegisterInstance
                Resource: !Sub arn:${AWS::Partition}:servicediscovery:${AWS::Region}:${AWS::AccountId}:*
              - Sid: LetCloudMapKeepItsHealthChecks
                Effect: Allow
                Action:
                  - route53:CreateHealthCheck
                  - route53:DeleteHealthCheck
                  - route53:GetHealthCheck
                  - route53:UpdateHealthCheck
                Resource: "*"
              - !If
                - HasReleaseTopics
                - Sid: Notify
                  Effect: Allow
                  Action:
                    - sns:Publish
                  Resource: !Ref ReleaseTopics
                - !Ref AWS::NoValue

  TaskDefinition:
    Type: AWS::ECS::TaskDefinition
    Properties:
      Family: !Ref AWS::StackName
      RequiresCompatibilities: [FARGATE]
      NetworkMode: awsvpc
      Cpu: "256"
      Memory: "512"
      RuntimePlatform:
        OperatingSystemFamily: LINUX
        CpuArchitecture: !Ref Architecture
      TaskRoleArn: !GetAtt ControllerRole.Arn
      ExecutionRoleArn: !GetAtt ExecutionRole.Arn
      ContainerDefinitions:
        - Name: controller
          Image: !Ref Image
          Command: [controller, --cluster, !Ref Cluster, --region, !Ref AWS::Region, --listen, "0.0.0.0:9090", --output, json]
          ReadonlyRootFilesystem: true
          LinuxParameters:
            Capabilities: {Drop: [ALL]}
          PortMappings:
            - ContainerPort: 9090
          HealthCheck:
            Command: [CMD, /usr/local/bin/wget, -q, -O, /dev/null, "http://127.0.0.1:9090/healthz"]
            Interval: 10
            Timeout: 5
            Retries: 3
            StartPeriod: 10
          LogConfiguration:
            LogDriver: awslogs
            Options:
              awslogs-group: !Ref LogGroup
              awslogs-region: !Ref AWS::Region
              awslogs-stream-prefix: ecs-roll
              # An outage of CloudWatch Logs must not stop the control loop.
              mode: non-blocking

  Service:
    Type: AWS::ECS::Service
    # A controller that started first would create the table itself, and fail the stack.
    Metadata:
      WaitsFor: !If [CreatesTable, !Ref Table, nothing]
    Properties:
      Cluster: !Ref Cluster
      TaskDefinition: !Ref TaskDefinition
      LaunchType: FARGATE
      DesiredCount: 2
      DeploymentConfiguration:
        MinimumHealthyPercent: 100
        MaximumPercent: 200
        DeploymentCircuitBreaker: {Enable: true, Rollback: true}
      NetworkConfiguration:
        AwsvpcConfiguration:
          Subnets: !Ref Subnets
          SecurityGroups: !Ref SecurityGroups
          AssignPublicIp: !Ref AssignPublicIp

  # Only a running task reports its CPU, and this metric needs no Container Insights.
  NoControllerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub No ecs-roll controller is running in ${Cluster}, so stopped tasks of its direct services are not being replaced.
      Namespace: AWS/ECS
      MetricName: CPUUtilization
      Dimensions:
        - {Name: ClusterName, Value: !Ref Cluster}
        - {Name: ServiceName, Value: !GetAtt Service.Name}
      Statistic: SampleCount
      Period: 60
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

Outputs:
  Service:
    Value: !GetAtt Service.Name
  ControllerRoleArn:
    Value: !GetAtt ControllerRole.Arn
  LogGroup:
    Value: !Ref LogGroup
  Alarm:
    Value: !Ref NoControllerAlarm
