#!/usr/bin/env bash
# Converts the action's inputs to ecs-roll's arguments, and its exit code to the action's outputs.
set -euo pipefail

reject_input() {
  echo "::error::$1"
  printf 'result=invalid\nexit-code=2\n' >>"$GITHUB_OUTPUT"
  exit 2
}

# Appends one argument, prefixed with $1, for each non-blank line of $2.
add_lines() {
  local line
  while read -r line; do
    [[ -z $line ]] || arguments+=("$1$line")
  done <<<"${2//$'\r'/}"
}

[[ $INPUT_COMMAND =~ ^(plan|apply)$ ]] || reject_input "The input 'command' must be plan or apply."
# If a misspelled `sandbox` value were read as false, the command would modify the real account.
[[ $INPUT_SANDBOX =~ ^(true|false)$ ]] || reject_input "The input 'sandbox' must be true or false."
[[ $INPUT_CHECK =~ ^(true|false)$ ]] || reject_input "The input 'check' must be true or false."
[[ $INPUT_COMMAND-$INPUT_CHECK != apply-true ]] || reject_input "The input 'check' is for plan only."

arguments=("$INPUT_COMMAND")
[[ $INPUT_COMMAND == apply ]] || arguments+=(--check)
[[ $INPUT_SANDBOX == false ]] || arguments+=(--sandbox)
add_lines --image= "$INPUT_IMAGES"
add_lines --values= "$INPUT_VALUES"
add_lines --only= "$INPUT_ONLY"
add_lines --selector= "$INPUT_SELECTOR"
add_lines --region= "$INPUT_REGION"
add_lines --wait= "$INPUT_WAIT"
add_lines --timeout= "$INPUT_TIMEOUT"
add_lines --report= "$INPUT_REPORT"
add_lines --output= "$INPUT_OUTPUT"
arguments+=(--)
add_lines "" "$INPUT_PATH"

# A cancelled job signals only this shell. Forward the signal, so that ecs-roll releases its claims.
output_file=$(mktemp "$RUNNER_TEMP/ecs-roll-output.XXXXXX")
ecs-roll "${arguments[@]}" >"$output_file" &
child_pid=$!
trap 'kill -TERM "$child_pid" 2>/dev/null || true; was_signalled=true' INT TERM
was_signalled=true
while $was_signalled; do
  was_signalled=false
  wait "$child_pid" && code=0 || code=$?
done
cat "$output_file"

case $code in
  0 | 6) result=succeeded ;;
  2) result=invalid ;;
  3) result=rolled-back ;;
  4) result=superseded ;;
  5) result=timed-out ;;
  130) result=interrupted ;;
  *) result=failed ;;
esac
{
  printf 'result=%s\nexit-code=%s\noutput-file=%s\n' "$result" "$code" "$output_file"
  case $INPUT_COMMAND-$code in
    plan-0) echo changes=false ;;
    plan-6) echo changes=true ;;
  esac
} >>"$GITHUB_OUTPUT"

[[ $code-$INPUT_CHECK == 6-false ]] || exit "$code"
