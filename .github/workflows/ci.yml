name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ecs-roll/target
            ~/.cargo/registry
          key: cargo-${{ hashFiles('Cargo.lock') }}
          restore-keys: cargo-
      - name: Install Rust and actionlint
        run: |
          rustup toolchain install 1.100 --profile minimal --component clippy,rustfmt
          rustup default 1.100
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
          echo "$HOME/go/bin" >>"$GITHUB_PATH"
      - run: .ci/run

      - name: Put the new binary on PATH
        run: echo "$HOME/.cache/ecs-roll/target/debug" >>"$GITHUB_PATH"
      - name: Apply with the action, in the sandbox
        uses: ./
        with:
          command: apply
          path: manifests
          sandbox: true
      - name: Check that plan reports no changes
        id: plan
        uses: ./
        with:
          command: plan
          path: manifests
          sandbox: true
      - if: steps.plan.outputs.changes != 'false'
        run: exit 1
