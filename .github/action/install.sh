#!/usr/bin/env bash
# Installs the release that matches this version of the action, unless ecs-roll is on PATH.
set -euo pipefail

exit_with_error() {
  echo "::error::$1 Put ecs-roll on PATH in an earlier step."
  exit 1
}

command -v ecs-roll && exit 0
[[ $RELEASES ]] || exit_with_error "A local copy of the action has no release to download."
case $RUNNER_OS-$RUNNER_ARCH in
  Linux-X64) target=x86_64-unknown-linux-gnu ;;
  Linux-ARM64) target=aarch64-unknown-linux-gnu ;;
  macOS-ARM64) target=aarch64-apple-darwin ;;
  *) exit_with_error "No binary is released for $RUNNER_OS on $RUNNER_ARCH." ;;
esac

# The version comes from Cargo.toml, because the action's ref is a commit hash if it is pinned.
tag=v$(sed -n 's/^version = "\(.*\)"$/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml")
archive=ecs-roll-$target.tar.gz
cd "$(mktemp -d "$RUNNER_TEMP/ecs-roll.XXXXXX")"
gh release download "$tag" --repo "$RELEASES" --pattern "$archive" --pattern "$archive.sha256" ||
  exit_with_error "Cannot download $archive from release $tag of $RELEASES."
shasum --algorithm 256 --check "$archive.sha256"
tar -xzf "$archive" ecs-roll
pwd >>"$GITHUB_PATH"
