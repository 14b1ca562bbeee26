# On EC2 instances, in bridge mode: ECS assigns each task's host port.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: packed
spec:
  scheduler: direct
  cluster: demo
  replicas: 12
  launchType: EC2
  placementStrategy:
    - {type: spread, field: "attribute:ecs.availability-zone"}
    - {type: binpack, field: memory}
  taskDefinition:
    family: packed
    containerDefinitions:
      - name: app
        image: public.ecr.aws/nginx/nginx:1.27
        memory: 128
        portMappings: [{containerPort: 80}]
