# A task counts as ready once its target is healthy, and drains before it stops.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: web
spec:
  scheduler: direct
  cluster: demo
  replicas: 30
  loadBalancers:
    - targetGroupArn: arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/web/4b5e57f6eb2f42b9
      containerName: app
      containerPort: 80
  healthCheckGracePeriodSeconds: 30
  launchType: FARGATE
  networkConfiguration:
    awsvpcConfiguration:
      subnets: [subnet-0ca978112ca1bbdca, subnet-03e23e8160039594a]
      securityGroups: [sg-08819528322011293]
  taskDefinition:
    family: web
    networkMode: awsvpc
    requiresCompatibilities: [FARGATE]
    cpu: 256
    memory: 512
    containerDefinitions:
      - name: app
        image: public.ecr.aws/nginx/nginx:1.27
        portMappings: [{containerPort: 80}]
