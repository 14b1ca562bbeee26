# A minimal Fargate service.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: hello
spec:
  scheduler: direct
  cluster: demo
  replicas: 2
  launchType: FARGATE
  networkConfiguration:
    awsvpcConfiguration:
      subnets: [subnet-0ca978112ca1bbdca, subnet-03e23e8160039594a]
      securityGroups: [sg-08819528322011293]
  taskDefinition:
    family: hello
    networkMode: awsvpc
    requiresCompatibilities: [FARGATE]
    cpu: 256
    memory: 512
    containerDefinitions:
      - name: app
        image: public.ecr.aws/nginx/nginx:1.27
