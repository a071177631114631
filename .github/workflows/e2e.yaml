name: e2e

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: e2e-${{ github.ref }}
  cancel-in-progress: true

jobs:
  kind:
    # This image comes with Docker, Go, kubectl, Helm, jq and rustup.
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
        # One case builds the last release from the history.
        fetch-depth: 0
    - name: Install Rust
      run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
    - name: Install kind
      run: go install sigs.k8s.io/kind@v0.31.0 && echo "$(go env GOPATH)/bin" >>"$GITHUB_PATH"
    - name: Allow enough inotify instances for three clusters
      run: sudo sysctl fs.inotify.max_user_instances=512
    - run: e2e/run
    - if: failure()
      uses: actions/upload-artifact@v4
      with:
        name: e2e-logs
        path: target/e2e/logs
