# Defaults for every service of the shop. A service can override any field.
apiVersion: ecs-roll/v1
kind: Defaults
metadata:
  labels: {app: shop}
spec:
  cluster: shop
  scheduler: direct
  launchType: FARGATE
  networkConfiguration:
    awsvpcConfiguration:
      subnets: [subnet-0ca978112ca1bbdca, subnet-03e23e8160039594a, subnet-02e7d2c03a9507ae2]
      securityGroups: [sg-08819528322011293]
  taskDefinition:
    networkMode: awsvpc
    requiresCompatibilities: [FARGATE]
    executionRoleArn: arn:aws:iam::123456789012:role/shop-execution
