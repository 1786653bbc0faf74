AWSTemplateFormatVersion: "2010-09-09"
Description: The one-time account set-up for gaitbench's cluster/gpu.yaml. Nothing here runs or costs by the hour.

Parameters:
  SshFrom:
    Type: String
    Description: The addresses that may use SSH, such as 203.0.113.7/32. No wider than /16.
    AllowedPattern: '^(\d{1,3}\.){3}\d{1,3}/(1[6-9]|2\d|3[0-2])$'
  Spot:
    Type: String
    Description: Spot workers cost less, and may be taken away. A search then repeats only the trials that were running.
    AllowedValues: ["false", "true"]
    Default: "false"
  WorkerTypes:
    Type: CommaDelimitedList
    Description: The instance types that the head may start. cluster/gpu.yaml must name one of them.
    Default: g5.xlarge
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Description: Ubuntu with Python 3.14, and NVIDIA's driver 580 or later, which torch's CUDA 13 build needs.
    Default: /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-26.04/latest/ami-id

Conditions:
  UseSpot: {"Fn::Equals": [{Ref: Spot}, "true"]}

Resources:
  Network:
    Type: AWS::EC2::VPC
    Properties: {CidrBlock: 10.84.0.0/16, EnableDnsHostnames: true}
  Gateway:
    Type: AWS::EC2::InternetGateway
  Attachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties: {VpcId: {Ref: Network}, InternetGatewayId: {Ref: Gateway}}
  Routes:
    Type: AWS::EC2::RouteTable
    Properties: {VpcId: {Ref: Network}}
  WayOut:
    Type: AWS::EC2::Route
    DependsOn: Attachment
    Properties: {RouteTableId: {Ref: Routes}, DestinationCidrBlock: 0.0.0.0/0, GatewayId: {Ref: Gateway}}
  # Two zones, since one is often out of GPUs.
  SubnetA:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: {Ref: Network}
      CidrBlock: 10.84.0.0/20
      AvailabilityZone: {"Fn::Select": [0, {"Fn::GetAZs": ""}]}
      MapPublicIpOnLaunch: true
  SubnetB:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: {Ref: Network}
      CidrBlock: 10.84.16.0/20
      AvailabilityZone: {"Fn::Select": [1, {"Fn::GetAZs": ""}]}
      MapPublicIpOnLaunch: true
  RoutesA:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: {Ref: SubnetA}, RouteTableId: {Ref: Routes}}
  RoutesB:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: {Ref: SubnetB}, RouteTableId: {Ref: Routes}}

  Nodes:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: SSH from the user, and anything between the nodes
      VpcId: {Ref: Network}
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: {Ref: SshFrom}}
  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: {"Fn::GetAtt": [Nodes, GroupId]}
      SourceSecurityGroupId: {"Fn::GetAtt": [Nodes, GroupId]}
      IpProtocol: "-1"

  # Workers get their data from the head, so their role allows nothing.
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}]
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: gaitbench-worker, Roles: [{Ref: WorkerRole}]}
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: scale-and-store
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["ec2:DescribeInstances", "ec2:DescribeInstanceTypes"]
                Resource: "*"
              # A request's parameters override its launch template, so each resource of a launch is limited too.
              - Effect: Allow
                Action: ["ec2:RunInstances"]
                Resource: [{"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"}]
                Condition:
                  StringEquals:
                    "ec2:InstanceType": {Ref: WorkerTypes}
                    "ec2:Tenancy": default
                    "aws:RequestTag/ray-cluster-name": gaitbench
              - Effect: Allow
                Action: ["ec2:RunInstances"]
                Resource:
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:subnet/${SubnetA}"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:subnet/${SubnetB}"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${Nodes.GroupId}"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/${WorkerTemplate}"}
              - Effect: Allow
                Action: ["ec2:RunInstances"]
                Resource:
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}::image/*"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:key-pair/*"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*"}
                Condition:
                  ArnEquals:
                    "ec2:LaunchTemplate":
                      "Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/${WorkerTemplate}"
              - Effect: Allow
                Action: ["ec2:CreateTags"]
                Resource: "*"
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              - Effect: Allow
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: "*"
                Condition: {StringEquals: {"aws:ResourceTag/ray-cluster-name": gaitbench}}
              - Effect: Allow
                Action: ["iam:PassRole"]
                Resource: {"Fn::GetAtt": [WorkerRole, Arn]}
              - Effect: Allow
                Action: ["iam:CreateServiceLinkedRole"]
                Resource: "*"
                Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}
              # The head creates the bucket; see cluster/create_bucket.py.
              - Effect: Allow
                Action: ["s3:CreateBucket"]
                Resource: [{"Fn::Sub": "arn:${AWS::Partition}:s3:::gaitbench-${AWS::AccountId}"}]
              - Effect: Allow
                Action: ["s3:ListBucket", "s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
                Resource:
                  - {"Fn::Sub": "arn:${AWS::Partition}:s3:::gaitbench-${AWS::AccountId}"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:s3:::gaitbench-${AWS::AccountId}/*"}
                Condition: {StringEquals: {"s3:ResourceAccount": {Ref: "AWS::AccountId"}}}
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: gaitbench-head, Roles: [{Ref: HeadRole}]}

  HeadTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: gaitbench-head
      LaunchTemplateData:
        ImageId: {Ref: Image}
        IamInstanceProfile: {Name: {Ref: HeadProfile}}
        SecurityGroupIds: [{"Fn::GetAtt": [Nodes, GroupId]}]
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}}]
  WorkerTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: gaitbench-worker
      LaunchTemplateData:
        ImageId: {Ref: Image}
        IamInstanceProfile: {Name: {Ref: WorkerProfile}}
        SecurityGroupIds: [{"Fn::GetAtt": [Nodes, GroupId]}]
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 120, VolumeType: gp3, Encrypted: true}}]
        InstanceMarketOptions: {"Fn::If": [UseSpot, {MarketType: spot}, {Ref: "AWS::NoValue"}]}

Outputs:
  Storage:
    Description: For `gaitbench pull --storage`.
    Value: {"Fn::Sub": "s3://gaitbench-${AWS::AccountId}"}
