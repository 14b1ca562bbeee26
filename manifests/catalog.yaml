# Products and prices. Other services discover it through Cloud Map.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: catalog
  labels: {team: discovery}
spec:
  taskDefinition: task-definitions/catalog.json
  replicas: 180
  serviceRegistries:
    - registryArn: arn:aws:servicediscovery:us-east-1:123456789012:service/srv-5949ffdb2fb5b995
