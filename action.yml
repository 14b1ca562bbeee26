name: ecs-roll
description: Plan or apply ecs-roll manifests, rolling Amazon ECS services out in waves sized to AWS's limits
branding:
  icon: refresh-cw
  color: orange

inputs:
  command:
    description: "`plan` or `apply`"
    required: true
  path:
    description: Manifest files or directories, one per line
    required: true
  images:
    description: "`[SERVICE/]CONTAINER=IMAGE`, one per line"
  values:
    description: Values files, one per line; a later file overrides an earlier one
  only:
    description: Only these services, separated by commas or lines
  selector:
    description: Only the services that have all of these `KEY=VALUE` labels, separated by commas or lines
  region:
    description: The AWS Region, if neither the Account manifest nor the environment names it
  wait:
    description: "For `apply`: `done`, `serving` or `none`"
  timeout:
    description: "For `apply`: how long to wait, such as `30m`"
  check:
    description: "For `plan`: fail the step if anything would change"
    default: "false"
  report:
    description: Write the HTML report to this file
  output:
    description: The format of the result, `text` or `json`
  sandbox:
    description: Use the simulated account, which needs no credentials
    default: "false"

outputs:
  result:
    description: "`succeeded`, `failed`, `invalid`, `rolled-back`, `superseded`, `timed-out` or `interrupted`"
    value: ${{ steps.run.outputs.result }}
  exit-code:
    description: ecs-roll's exit code
    value: ${{ steps.run.outputs.exit-code }}
  changes:
    description: "After a `plan` that succeeded: `true` if anything would change, else `false`"
    value: ${{ steps.run.outputs.changes }}
  output-file:
    description: A file that contains the result, in the format of `output`
    value: ${{ steps.run.outputs.output-file }}

# Inputs are passed to the scripts only as environment variables, so a shell never evaluates them.
runs:
  using: composite
  steps:
    - name: Install ecs-roll
      shell: bash
      env:
        RELEASES: ${{ github.action_repository }}
        GH_TOKEN: ${{ github.token }}
      run: exec bash "$GITHUB_ACTION_PATH/.github/action/install.sh"
    - name: Run ecs-roll
      id: run
      shell: bash
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_IMAGES: ${{ inputs.images }}
        INPUT_VALUES: ${{ inputs.values }}
        INPUT_ONLY: ${{ inputs.only }}
        INPUT_SELECTOR: ${{ inputs.selector }}
        INPUT_REGION: ${{ inputs.region }}
        INPUT_WAIT: ${{ inputs.wait }}
        INPUT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_CHECK: ${{ inputs.check }}
        INPUT_REPORT: ${{ inputs.report }}
        INPUT_OUTPUT: ${{ inputs.output }}
        INPUT_SANDBOX: ${{ inputs.sandbox }}
      run: exec bash "$GITHUB_ACTION_PATH/.github/action/run.sh"
