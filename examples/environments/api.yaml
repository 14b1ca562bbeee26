apiVersion: ecs-roll/v1
kind: Service
metadata:
  name: api
  labels: {tier: private}
spec:
  replicas: ${{ values.replicas.api }}
  serviceRegistries:
    - registryArn: ${{ values.api_registry }}
  preDeploy:
    - {name: migrate, command: [bin/migrate]}
  taskDefinition:
    family: ${{ values.cluster }}-api
    containerDefinitions:
      - name: app
        image: 123456789012.dkr.ecr.us-east-1.amazonaws.com/api:${{ values.version }}
        portMappings: [{containerPort: 8080}]
        environment:
          - {name: LOG_LEVEL, value: "${{ values.logLevel }}"}
