# A task is registered once it is healthy, and stopped only after its DNS record's TTL expires.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: inventory
spec:
  scheduler: direct
  cluster: demo
  replicas: 6
  serviceRegistries:
    - registryArn: arn:aws:servicediscovery:us-east-1:123456789012:service/srv-42480599083a7e2c
  launchType: FARGATE
  networkConfiguration:
    awsvpcConfiguration:
      subnets: [subnet-0ca978112ca1bbdca, subnet-03e23e8160039594a]
      securityGroups: [sg-08819528322011293]
  taskDefinition:
    family: inventory
    networkMode: awsvpc
    requiresCompatibilities: [FARGATE]
    cpu: 256
    memory: 512
    containerDefinitions:
      - name: app
        image: public.ecr.aws/nginx/nginx:1.27
        portMappings: [{containerPort: 80}]
        healthCheck:
          command: [CMD, curl, -f, "http://localhost/"]
