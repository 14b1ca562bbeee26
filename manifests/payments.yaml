# An ordinary ECS service, so ECS replaces its stopped tasks even when no controller runs.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: payments
  labels: {team: orders}
spec:
  taskDefinition: task-definitions/payments.json
  scheduler: native
  replicas: 12
  serviceRegistries:
    - registryArn: arn:aws:servicediscovery:us-east-1:123456789012:service/srv-7dd178bce048fadc
  deploymentConfiguration:
    deploymentCircuitBreaker: {enable: true, rollback: true}
