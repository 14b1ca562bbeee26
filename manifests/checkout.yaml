# Order processing. A release migrates the database, then runs a 10% canary for a minute.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: checkout
  labels: {team: orders}
spec:
  taskDefinition: task-definitions/checkout.json
  replicas: 60
  loadBalancers:
    - targetGroupArn: arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/checkout/c7761e58969f7edd
      containerName: app
      containerPort: 8080
  healthCheckGracePeriodSeconds: 60
  dependsOn: [cart, payments]
  preDeploy:
    - {name: migrate, command: [bin/migrate]}
  strategy:
    canary:
      steps:
        - setWeight: 10
        - pause: {duration: 1m}
