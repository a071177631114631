name: ci

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    # As root on Debian, .ci/run installs what it lacks. The tests' processes need an init to reap them, and Chromium
    # needs shared memory.
    container:
      image: rust:1.95-bookworm
      options: --init --shm-size 1g
    timeout-minutes: 90
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - name: Let git read a checkout that another user owns
      run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
    - uses: mamba-org/setup-micromamba@v2
      with:
        micromamba-binary-path: /usr/local/bin/micromamba
        init-shell: none
    - run: bash .ci/run
    - run: config/release/test

  # The tests need Kubernetes's servers, which are not published for macOS.
  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - name: Install Rust
      run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
    - run: cargo check --locked --workspace --all-targets
