name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

concurrency:
  group: release-${{ github.ref }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      registry: ${{ steps.registry.outputs.name }}
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - run: config/release/check "$GITHUB_REF_NAME"
    - id: registry
      env:
        REGISTRY: ${{ vars.REGISTRY }}
      run: echo "name=${REGISTRY:?set this repository variable}/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_OUTPUT"

  ci:
    needs: check
    uses: ./.github/workflows/ci.yaml

  build:
    needs: check
    strategy:
      matrix:
        include:
        # The image takes its C library from the machine that builds it, and that is to be Debian 12's.
        - {runner: ubuntu-24.04, container: "rust:1.95-bookworm"}
        - {runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm"}
        - {runner: macos-15-intel, container: ""}
        - {runner: macos-15, container: ""}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - if: matrix.container
      run: git config --global --add safe.directory "$GITHUB_WORKSPACE" && bash .ci/debian jq=jq
    - if: ${{ !matrix.container }}
      run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
    - run: config/release/build "$REGISTRY"
      env:
        REGISTRY: ${{ needs.check.outputs.registry }}
    - uses: actions/upload-artifact@v4
      with:
        name: ${{ matrix.runner }}
        path: target/dist

  publish:
    needs: [check, ci, build]
    # This image comes with skopeo, Helm, jq and gh.
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ${{ needs.check.outputs.registry }}
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: actions/download-artifact@v4
      with:
        path: target/dist
        merge-multiple: true
    - name: Log in
      run: |
        skopeo login "${REGISTRY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
        helm registry login "${REGISTRY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
    - run: config/release/publish "$REGISTRY" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
    - name: Create the release
      run: >-
        gh release create "$GITHUB_REF_NAME" target/dist/assets/* --verify-tag
        --prerelease=${{ contains(github.ref_name, '-') }}
        --notes "Before you upgrade, read the [changelog]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md)."
