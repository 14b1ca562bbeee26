# .gitlab-ci.yml: plans each merge request, and applies each push to the default branch.
# Set ECS_ROLL_ARCHIVE_URL (a release's Linux archive), PLAN_ROLE_ARN, DEPLOY_ROLE_ARN and
# IMAGE_REPOSITORY as CI/CD variables. docs/ci.md sets up the roles.

.ecs-roll:
  image: buildpack-deps:bookworm-curl
  id_tokens:
    AWS_ID_TOKEN:
      aud: sts.amazonaws.com
  variables:
    AWS_REGION: us-east-1
    # ecs-roll exchanges this token for credentials itself, and renews them while the job runs.
    AWS_WEB_IDENTITY_TOKEN_FILE: /tmp/aws-id-token
    AWS_ROLE_SESSION_NAME: gitlab-$CI_PIPELINE_ID
  before_script:
    - printenv AWS_ID_TOKEN | tr -d '\n' >"$AWS_WEB_IDENTITY_TOKEN_FILE"
    - curl --fail --silent --show-error --location "$ECS_ROLL_ARCHIVE_URL" | tar -xz -C /usr/local/bin ecs-roll

plan:
  extends: .ecs-roll
  stage: test
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    AWS_ROLE_ARN: $PLAN_ROLE_ARN
  script:
    - ecs-roll plan ecs/

apply:
  extends: .ecs-roll
  stage: deploy
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  environment: production
  # A later apply supersedes an earlier one, so run one at a time.
  resource_group: production
  variables:
    AWS_ROLE_ARN: $DEPLOY_ROLE_ARN
  script:
    - ecs-roll apply ecs/ --image "app=$IMAGE_REPOSITORY:$CI_COMMIT_SHA" --timeout 50m --report release.html
  artifacts:
    when: always
    paths: [release.html]
