# shellcheck shell=bash
# Choosing the nodes' version of Kubernetes.

# shellcheck disable=SC2034
KUBERNETES=1.34.3

node_image() { echo "kindest/node:v$1"; }

# read_versions VERSION,...: sets the array `versions`.
read_versions() {
  local version='1\.[0-9]+\.[0-9]+'
  [[ $1 =~ ^$version(,$version)*$ ]] || misused "--kubernetes takes whole versions, such as $KUBERNETES, and not '$1'"
  IFS=, read -ra versions <<<"$1"
}
