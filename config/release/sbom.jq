# Makes a CycloneDX document from the output of `cargo tree`. Cargo.lock alone would not do, because it also lists what only
# the tests and other platforms use.

def lines: split("\n") | map(select(. != ""));
def purl: "pkg:cargo/\(.name)@\(.version | @uri)";

($lock | split("[[package]]")
  | map(capture("name = \"(?<name>.*)\"\nversion = \"(?<version>.*)\"\nsource = .*\nchecksum = \"(?<value>.*)\"") | .key = purl)
  | from_entries) as $checksums

# A line reads DEPTH|NAME vVERSION|LICENCE|, and follows the line of the crate that depends on it.
| [foreach (lines[] | split("|")) as [$depth, $crate, $licence] ({path: ["federation"]};
    ($crate | split(" ") | {name: .[0], version: .[1][1:], licence: $licence}) as $crate
    | {crate: $crate, path: (.path[:($depth | tonumber) + 1] + [$crate | purl])};
    .crate + {parent: .path[-2]})] as $uses

| ($uses | unique_by(purl) | map(
    {type: "library", name, version, purl: purl}
    # Old crates write a slash for OR.
    + if .licence == "" then {} else {licenses: [{expression: (.licence | gsub(" */ *"; " OR "))}]} end
    + if $checksums[purl] then {hashes: [{alg: "SHA-256", content: $checksums[purl]}]} else {} end)) as $crates

| ([{type: "library", name: "rust-std", version: $rust, purl: "pkg:generic/rust-std@\($rust)"}]
  + ($debian | lines | map(split(" ") as [$name, $version, $arch]
    | {type: "library", name: $name, version: $version, purl: "pkg:deb/debian/\($name)@\($version | @uri)?arch=\($arch)"}))) as $others

| {
  bomFormat: "CycloneDX",
  specVersion: "1.5",
  version: 1,
  metadata: {
    component: {type: $type, "bom-ref": "federation", name: "federation", version: $version},
    properties: ({platform: $platform, revision: $revision, image: $image} | to_entries | map({name: "federation:\(.key)", value}))
  },
  components: ($crates + $others | map({"bom-ref": .purl} + .)),
  dependencies: (($uses | map({parent, purl: purl})) + ($others | map({parent: "federation", purl}))
    | group_by(.parent) | map({ref: .[0].parent, dependsOn: (map(.purl) | unique)}))
}
