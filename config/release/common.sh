# shellcheck shell=bash disable=SC2034
# What the scripts of a release share. It moves to the root of the repository.

cd "$(dirname "$0")/../.." || exit
# shellcheck source=.ci/portable.sh
source .ci/portable.sh

PLATFORMS=(linux-amd64 linux-arm64 darwin-amd64 darwin-arm64)
VERSION=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
COMMIT=$(git rev-parse HEAD)
TARGET=${CARGO_TARGET_DIR:-$PWD/target}
# It has a folder for each platform that has been built, and `assets` for what is published.
DIST=$TARGET/dist

fail() {
  echo "error: $1" >&2
  exit "${2:-1}"
}

need() {
  local program
  for program; do command -v "$program" >/dev/null || fail "install $program"; done
}

check_registry() {
  local form='^(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+)(:[0-9]+)?(/[a-z0-9]+([._-]+[a-z0-9]+)*)*$'
  [[ $1 =~ $form ]] || fail "'$1' is not a registry: give HOST[:PORT][/PATH] in lower case, such as registry.example.com/team" 2
}

# The source's state, which is the commit unless a tracked file differs from it.
revision() {
  if git diff --quiet HEAD; then echo "$COMMIT"; else echo "$COMMIT-dirty"; fi
}
