# Pushing the tag of the version in Cargo.toml, such as v0.1.0, releases the binaries.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        # The oldest available Ubuntu, because a binary requires at least the glibc of its build host.
        include:
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      ARCHIVE: ecs-roll-${{ matrix.target }}.tar.gz
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install 1.100 --profile minimal
          cargo +1.100 build --release --locked
      - name: Check the version, and apply the sample manifests in the sandbox
        run: |
          diff <(echo "ecs-roll ${GITHUB_REF_NAME#v}") <(target/release/ecs-roll --version)
          target/release/ecs-roll apply manifests/ --sandbox
      - name: Create the archive
        run: |
          tar -czf "$ARCHIVE" LICENSE README.md -C target/release ecs-roll
          shasum --algorithm 256 "$ARCHIVE" >"$ARCHIVE.sha256"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: ${{ env.ARCHIVE }}*

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ecs-roll-*
