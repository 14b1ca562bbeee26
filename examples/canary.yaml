# A release runs 2 new tasks for five minutes, then 10 for five more, before it replaces any.
# `pause: {}` would wait for `ecs-roll promote`.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: careful
spec:
  scheduler: direct
  cluster: demo
  replicas: 20
  strategy:
    canary:
      steps:
        - setWeight: 10
        - pause: {duration: 5m}
        - setWeight: 50
        - pause: {duration: 5m}
  loadBalancers:
    - targetGroupArn: arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/careful/191c415261817259
      containerName: app
      containerPort: 80
  launchType: FARGATE
  networkConfiguration:
    awsvpcConfiguration:
      subnets: [subnet-0ca978112ca1bbdca, subnet-03e23e8160039594a]
      securityGroups: [sg-08819528322011293]
  taskDefinition:
    family: careful
    networkMode: awsvpc
    requiresCompatibilities: [FARGATE]
    cpu: 256
    memory: 512
    containerDefinitions:
      - name: app
        image: public.ecr.aws/nginx/nginx:1.27
        portMappings: [{containerPort: 80}]
