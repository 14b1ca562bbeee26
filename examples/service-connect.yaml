# Under `native`, any CreateService field is accepted, with its ECS name.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: mesh
spec:
  scheduler: native
  cluster: demo
  replicas: 3
  serviceConnectConfiguration:
    enabled: true
    namespace: demo
    services:
      - portName: http
        clientAliases: [{port: 80, dnsName: mesh}]
  launchType: FARGATE
  networkConfiguration:
    awsvpcConfiguration:
      subnets: [subnet-0ca978112ca1bbdca, subnet-03e23e8160039594a]
      securityGroups: [sg-08819528322011293]
  taskDefinition:
    family: mesh
    networkMode: awsvpc
    requiresCompatibilities: [FARGATE]
    cpu: 256
    memory: 512
    containerDefinitions:
      - name: app
        image: public.ecr.aws/nginx/nginx:1.27
        portMappings: [{containerPort: 80, name: http}]
