# shellcheck shell=bash
# Builds the images that the clusters are given, as archives in $E2E_STATE/images.

# shellcheck source=config/image/oci.sh
source config/image/oci.sh

# product_image [BINARIES]
product_image() {
  config/image/build --output "$E2E_STATE/images/federation.tar" --tag federation:e2e ${1:+--binaries "$1" --any-size}
}

workload_image() {
  local root=$E2E_STATE/images/workload
  add_program "$root" "$(type -P sleep)"
  pack_image "$root" '{"User":"1001","Cmd":["/usr/local/bin/sleep","infinity"]}' "$root.tar" workload:e2e
}

# last_release_image TARGET: also puts that release's chart and command into $E2E_STATE/last-release. The commit is the one
# that tests/upgrade names, and the two share one build of it, in the Cargo target folder TARGET.
last_release_image() {
  local commit folder programs release=$E2E_STATE/last-release
  commit=$(sed -n 's/^const LAST_RELEASE: &str = "\(.*\)";$/\1/p' tests/upgrade/release.rs)
  git cat-file -e "$commit^{commit}" 2>/dev/null || fail "this clone lacks the last release, $commit: run \`git fetch --unshallow\`"
  folder=$1/tmp/upgrade-$commit
  programs=$folder/target/debug
  if [[ ! -x $programs/federation || ! -x $programs/member-agent ]]; then
    mkdir -p "$folder/source"
    git archive "$commit" | tar --extract --directory "$folder/source"
    (cd "$folder/source" && cargo build --locked --workspace --bins --target-dir "$folder/target")
  fi
  rm -rf "$release"
  mkdir "$release"
  git archive "$commit" config/chart e2e/values.yaml | tar --extract --directory "$release"
  ln -s "$programs/federation" "$release"
  config/image/build --output "$E2E_STATE/images/last-release.tar" --tag federation:last-release --binaries "$programs" --any-size
}
