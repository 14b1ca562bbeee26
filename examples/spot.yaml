# Four tasks on demand and the rest on Spot, with a fallback to on-demand while Spot has no capacity.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: worker
spec:
  scheduler: direct
  cluster: demo
  replicas: 40
  capacityProviderStrategy:
    - {capacityProvider: FARGATE, base: 4}
    - {capacityProvider: FARGATE_SPOT, weight: 1}
  spotFallback: true
  networkConfiguration:
    awsvpcConfiguration:
      subnets: [subnet-0ca978112ca1bbdca, subnet-03e23e8160039594a]
      securityGroups: [sg-08819528322011293]
  taskDefinition:
    family: worker
    networkMode: awsvpc
    requiresCompatibilities: [FARGATE]
    cpu: 256
    memory: 512
    containerDefinitions:
      - name: app
        image: public.ecr.aws/docker/library/busybox:1.37
        command: [sleep, infinity]
