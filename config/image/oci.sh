# shellcheck shell=bash
# Makes container images from folders, with no daemon and no registry.

# add_program ROOT FILE: copies FILE to ROOT/usr/local/bin, with the loader and the libraries that it needs.
add_program() {
  local root=$1 program=$2
  install -D --mode 755 --target-directory "$root/usr/local/bin" "$program"
  add_libraries "$root" "$program"
}

add_libraries() {
  local root=$1 needed library
  needed=$(ldd "$2")
  if grep 'not found' <<<"$needed" >&2; then
    echo "error: $2 needs libraries that this machine lacks" >&2
    return 1
  fi
  while read -r library; do
    install -D --mode 755 "$library" "$root$library"
  done < <(sed -nE 's|^\s*(\S+ => )?(/\S+) \(0x.*|\2|p' <<<"$needed")
}

# pack_image ROOT CONFIG ARCHIVE NAME...: writes an OCI archive of one layer, which `docker load` also reads.
# CONFIG is the image's runtime settings in JSON. The same files always give the same bytes.
pack_image() (
  local root=$1 settings=$2 archive=$3 architecture layout content layer config manifest name entries=() tags=()
  shift 3
  case $(uname -m) in
    x86_64) architecture=amd64 ;;
    aarch64) architecture=arm64 ;;
    *) echo "error: only x86-64 and AArch64 are supported" >&2 && exit 1 ;;
  esac
  layout=$(mktemp -d)
  trap 'rm -rf "$layout" "$archive.part"' EXIT
  mkdir -p "$layout/blobs/sha256"

  steady_tar "$root" >"$layout/blob"
  content=$(sha256sum <"$layout/blob" | cut -d' ' -f1)
  gzip --no-name <"$layout/blob" >"$layout/packed"
  layer=$(store_blob "$layout" <"$layout/packed")
  rm "$layout/packed"
  config=$(printf '{"architecture":"%s","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$architecture" "$settings" "$content" | store_blob "$layout")
  manifest=$(printf '{"schemaVersion":2,"mediaType":"%s","config":{%s},"layers":[{%s}]}' \
    application/vnd.oci.image.manifest.v1+json \
    "$(descriptor "$layout" config.v1+json "$config")" \
    "$(descriptor "$layout" layer.v1.tar+gzip "$layer")" | store_blob "$layout")

  for name; do
    tags+=("\"$name\"")
    entries+=("$(printf '{%s,"annotations":{"io.containerd.image.name":"%s","org.opencontainers.image.ref.name":"%s"}}' \
      "$(descriptor "$layout" manifest.v1+json "$manifest")" "$(qualified "$name")" "${name##*:}")")
  done
  local IFS=,
  echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
  printf '{"schemaVersion":2,"manifests":[%s]}\n' "${entries[*]}" >"$layout/index.json"
  printf '[{"Config":"blobs/sha256/%s","RepoTags":[%s],"Layers":["blobs/sha256/%s"]}]\n' \
    "$config" "${tags[*]}" "$layer" >"$layout/manifest.json"
  steady_tar "$layout" >"$archive.part"
  mv "$archive.part" "$archive"
)

# Leaves out what differs between machines: times, owners, the umask and the order of entries.
steady_tar() {
  (cd "$1" && find . -mindepth 1 -printf '%P\0' | LC_ALL=C sort -z |
    tar --create --format=ustar --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX,a-s \
      --no-recursion --null --files-from=-)
}

store_blob() {
  local digest
  cat >"$1/blob"
  digest=$(sha256sum <"$1/blob" | cut -d' ' -f1)
  mv "$1/blob" "$1/blobs/sha256/$digest"
  echo "$digest"
}

descriptor() {
  printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s' \
    "$2" "$3" "$(stat --format=%s "$1/blobs/sha256/$3")"
}

# The kubelet asks containerd for a short name in its long form.
qualified() {
  if [[ $1 != */* ]]; then
    echo "docker.io/library/$1"
  elif [[ ${1%%/*} == *[.:]* || $1 == localhost/* ]]; then
    echo "$1"
  else
    echo "docker.io/$1"
  fi
}
