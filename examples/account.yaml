# Pins the account ID, uses half of each rate limit, and declares a quota that AWS has increased.
apiVersion: ecs-roll/v1
kind: Account
spec:
  id: "123456789012"
  region: us-east-1
  share: 50%
  limits:
    fargate.launch: {burst: 200, rate: 40}
  notifications:
    - topicArn: arn:aws:sns:us-east-1:123456789012:releases
---
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: polite
spec:
  scheduler: direct
  cluster: demo
  replicas: 150
  launchType: FARGATE
  networkConfiguration:
    awsvpcConfiguration:
      subnets: [subnet-0ca978112ca1bbdca, subnet-03e23e8160039594a]
      securityGroups: [sg-08819528322011293]
  taskDefinition:
    family: polite
    networkMode: awsvpc
    requiresCompatibilities: [FARGATE]
    cpu: 256
    memory: 512
    containerDefinitions:
      - name: app
        image: public.ecr.aws/nginx/nginx:1.27
