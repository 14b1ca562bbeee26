# Queue workers on Spot. Their work is asynchronous, so 25% may be unavailable during a release.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: thumbnails
  labels: {team: discovery}
spec:
  taskDefinition: task-definitions/thumbnails.json
  replicas: 240
  capacityProviderStrategy:
    - {capacityProvider: FARGATE_SPOT, weight: 1}
  spotFallback: true
  strategy:
    rollingUpdate: {maxSurge: 50%, maxUnavailable: 25%}
