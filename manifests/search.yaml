# Product search: 30 tasks on demand, and the rest mostly on Spot.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: search
  labels: {team: discovery}
spec:
  taskDefinition: task-definitions/search.json
  replicas: 120
  capacityProviderStrategy:
    - {capacityProvider: FARGATE, base: 30, weight: 1}
    - {capacityProvider: FARGATE_SPOT, weight: 2}
  spotFallback: true
  serviceRegistries:
    - registryArn: arn:aws:servicediscovery:us-east-1:123456789012:service/srv-e8053c012db0f470
