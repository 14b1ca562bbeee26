# The public site. Its rollout starts once the APIs that it calls are serving their new revision.
apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: storefront
  labels: {team: web}
spec:
  taskDefinition: task-definitions/storefront.json
  replicas: 400
  loadBalancers:
    - targetGroupArn: arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/storefront/032778fa5dae5c62
      containerName: app
      containerPort: 8080
  healthCheckGracePeriodSeconds: 60
  dependsOn: [cart, catalog]
