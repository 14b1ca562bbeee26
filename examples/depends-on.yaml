# The rollout of `frontend` starts once `backend` is serving its new revision.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: backend
spec:
  scheduler: direct
  cluster: demo
  replicas: 4
  launchType: FARGATE
  networkConfiguration:
    awsvpcConfiguration:
      subnets: [subnet-0ca978112ca1bbdca, subnet-03e23e8160039594a]
      securityGroups: [sg-08819528322011293]
  taskDefinition:
    family: backend
    networkMode: awsvpc
    requiresCompatibilities: [FARGATE]
    cpu: 256
    memory: 512
    containerDefinitions:
      - name: app
        image: public.ecr.aws/nginx/nginx:1.27
---
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: frontend
spec:
  scheduler: direct
  cluster: demo
  replicas: 4
  dependsOn: [backend]
  launchType: FARGATE
  networkConfiguration:
    awsvpcConfiguration:
      subnets: [subnet-0ca978112ca1bbdca, subnet-03e23e8160039594a]
      securityGroups: [sg-08819528322011293]
  taskDefinition:
    family: frontend
    networkMode: awsvpc
    requiresCompatibilities: [FARGATE]
    cpu: 256
    memory: 512
    containerDefinitions:
      - name: app
        image: public.ecr.aws/nginx/nginx:1.27
