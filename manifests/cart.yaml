# Shopping carts. Other services discover it through Cloud Map.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: cart
  labels: {team: orders}
spec:
  taskDefinition: task-definitions/cart.json
  replicas: 90
  serviceRegistries:
    - registryArn: arn:aws:servicediscovery:us-east-1:123456789012:service/srv-9225b5e813f2059d
