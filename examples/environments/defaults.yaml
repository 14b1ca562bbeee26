# One set of manifests for both environments. From this directory:
#
#   ecs-roll apply . --values staging/values.yaml --values staging/terraform.json --sandbox
#   ecs-roll apply . --values production/values.yaml --values production/terraform.json --sandbox
#
# Each terraform.json is the output of `terraform output -json`.
apiVersion: ecs-roll/v1
kind: Defaults
spec:
  scheduler: direct
  cluster: ${{ values.cluster }}
  launchType: FARGATE
  networkConfiguration:
    awsvpcConfiguration:
      subnets: ${{ values.private_subnets }}
      securityGroups: ["${{ values.security_group }}"]
  taskDefinition:
    networkMode: awsvpc
    requiresCompatibilities: [FARGATE]
    executionRoleArn: ${{ values.execution_role }}
    cpu: 256
    memory: 512
---
apiVersion: ecs-roll/v1
kind: Defaults
selector: {tier: public}
spec:
  strategy:
    canary:
      steps: ${{ values.canarySteps }}
  rollbackOnAlarms: ${{ values.alarms }}
