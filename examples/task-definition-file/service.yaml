# The file is the unmodified output of `aws ecs describe-task-definition`.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: described
spec:
  scheduler: direct
  cluster: demo
  replicas: 2
  taskDefinition: described.json
  launchType: FARGATE
  networkConfiguration:
    awsvpcConfiguration:
      subnets: [subnet-0ca978112ca1bbdca, subnet-03e23e8160039594a]
      securityGroups: [sg-08819528322011293]
