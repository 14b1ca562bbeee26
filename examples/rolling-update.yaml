# At most 5 extra tasks, and never fewer than 18 that are ready.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: gentle
spec:
  scheduler: direct
  cluster: demo
  replicas: 20
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 2}
  minReadySeconds: 60
  launchType: FARGATE
  networkConfiguration:
    awsvpcConfiguration:
      subnets: [subnet-0ca978112ca1bbdca, subnet-03e23e8160039594a]
      securityGroups: [sg-08819528322011293]
  taskDefinition:
    family: gentle
    networkMode: awsvpc
    requiresCompatibilities: [FARGATE]
    cpu: 256
    memory: 512
    containerDefinitions:
      - name: app
        image: public.ecr.aws/nginx/nginx:1.27
