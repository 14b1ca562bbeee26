# A release is rolled back if the alarm fires during it, or in the ten minutes after.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: watched
spec:
  scheduler: direct
  cluster: demo
  replicas: 4
  rollbackOnAlarms: [watched-5xx]
  bakeSeconds: 600
  launchType: FARGATE
  networkConfiguration:
    awsvpcConfiguration:
      subnets: [subnet-0ca978112ca1bbdca, subnet-03e23e8160039594a]
      securityGroups: [sg-08819528322011293]
  taskDefinition:
    family: watched
    networkMode: awsvpc
    requiresCompatibilities: [FARGATE]
    cpu: 256
    memory: 512
    containerDefinitions:
      - name: app
        image: public.ecr.aws/nginx/nginx:1.27
