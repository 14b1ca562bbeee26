apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: web
  labels: {tier: public}
spec:
  replicas: ${{ values.replicas.web }}
  dependsOn: [api]
  loadBalancers:
    - targetGroupArn: ${{ values.web_target_group }}
      containerName: app
      containerPort: 8080
  taskDefinition:
    family: ${{ values.cluster }}-web
    containerDefinitions:
      - name: app
        image: 123456789012.dkr.ecr.us-east-1.amazonaws.com/web:${{ values.version }}
        portMappings: [{containerPort: 8080}]
        environment:
          - {name: LOG_LEVEL, value: "${{ values.logLevel }}"}
