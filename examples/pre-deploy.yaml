# Each new revision runs these once, in order, before any task is replaced.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: orders
spec:
  scheduler: direct
  cluster: demo
  replicas: 4
  preDeploy:
    - {name: check-config, command: [nginx, -t]}
    - {name: migrate, command: [sh, -c, "echo migrating"]}
  launchType: FARGATE
  networkConfiguration:
    awsvpcConfiguration:
      subnets: [subnet-0ca978112ca1bbdca, subnet-03e23e8160039594a]
      securityGroups: [sg-08819528322011293]
  taskDefinition:
    family: orders
    networkMode: awsvpc
    requiresCompatibilities: [FARGATE]
    cpu: 256
    memory: 512
    containerDefinitions:
      - name: app
        image: public.ecr.aws/nginx/nginx:1.27
