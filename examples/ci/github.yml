# .github/workflows/deploy.yml: plans each pull request, and applies each push to main.
# Replace OWNER with the owner of the ecs-roll repository. docs/ci.md sets up the roles.
name: Deploy

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  id-token: write

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.PLAN_ROLE_ARN }}
          aws-region: us-east-1
      - uses: OWNER/ecs-roll@v0.1.0
        with:
          command: plan
          path: ecs/

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    environment: production
    # A later apply supersedes an earlier one, so run them in commit order.
    concurrency: production
    steps:
      - uses: actions/checkout@v5
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.DEPLOY_ROLE_ARN }}
          aws-region: us-east-1
      # Build and push the image here.
      - uses: OWNER/ecs-roll@v0.1.0
        with:
          command: apply
          path: ecs/
          images: app=${{ vars.IMAGE_REPOSITORY }}:${{ github.sha }}
          # These credentials expire after an hour, and are not renewed.
          timeout: 50m
          report: release.html
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: release-report
          path: release.html
