# shellcheck shell=bash
# Builds the engine, its clients and the node image from Debian's and conda-forge's packages, into the user's cache.

offline=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=config/image/oci.sh
source "$offline/../../config/image/oci.sh"

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/federation/offline

# cached NAME RECIPE COMMAND...: prints the path of a folder that `COMMAND... FOLDER` has filled, once for each RECIPE.
cached() (
  folder=$CACHE/$1-$(sha256sum <<<"$2" | cut -c1-12)
  mkdir -p "$CACHE"
  exec {lock}>"$folder.lock"
  flock "$lock"
  if [[ ! -f $folder.ready ]]; then
    step "building $folder"
    rm -rf --one-file-system "$folder"
    trap '[[ -f $folder.ready ]] || rm -rf --one-file-system "$folder"' EXIT
    "${@:3}" "$folder" >&2
    touch "$folder.ready"
  fi
  echo "$folder"
)

# debian SUITE PACKAGES FOLDER
debian() { unshare --mount mmdebstrap --quiet --variant=minbase --include="$2" "$1" "$3"; }

# conda_forge 'PACKAGE...' FOLDER
conda_forge() {
  local packages
  read -ra packages <<<"$1"
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$2" "${packages[@]}" >/dev/null ||
    fail "conda-forge did not provide $1: \`micromamba search ${packages[0]%=*}\` lists the versions that it has"
}

clients() {
  local wanted="kubernetes-kind=0.31.0 kubernetes-client=$KUBERNETES kubernetes-helm=4.2.0 docker-cli=27.5.1"
  cached clients "$wanted" conda_forge "$wanted"
}

# Debian 12's Docker asks for capabilities that root may lack, and its etcd is too old for kubeadm.
engine_root() {
  local recipe=(debian trixie 'docker.io,iptables,iproute2,procps,etcd-server')
  cached engine "${recipe[*]}" "${recipe[@]}"
}

# The files that the node images of all versions share.
node_base() {
  local recipe=(debian bookworm
    'systemd,dbus,containerd,runc,containernetworking-plugins,iptables,conntrack,iproute2,mount,procps,busybox-static')
  cached node "${recipe[*]}" "${recipe[@]}"
}

# node_root VERSION: the files of a node image.
node_root() {
  local recipe
  recipe=$(declare -f node_base engine_root build_node pack_control_plane && cd "$offline" && find node control-plane -type f | sort | xargs cat)
  cached "kubernetes-$1" "$recipe" build_node "$1"
}

build_node() {
  local version=$1 root=$2 work=$2/work debian_root names pause unit
  mkdir -p "$root"/{usr/bin,kind/images} "$work"
  conda_forge "kubernetes-server=$version kubernetes-node=$version kubernetes-client=$version coredns=1.8.4" "$work/conda"
  debian_root=$(node_base)
  # Hard links save the space of a copy, so a file of the base must be replaced and never written to.
  cp --archive --link "$debian_root/." "$root"
  install "$work"/conda/bin/{kubeadm,kubelet,kubectl} "$root/usr/bin"
  cp --recursive --remove-destination "$offline/node/." "$root"
  printf %s "v$version" >"$root/kind/version"

  # The kernel is the machine's, so nothing that would set it up may run.
  for unit in systemd-{sysctl,binfmt,modules-load,logind,pstore,random-seed,remount-fs}.service {getty,timers}.target \
    console-getty.service proc-sys-fs-binfmt_misc.automount \
    {sys-kernel-{config,debug,tracing},sys-fs-fuse-connections,dev-hugepages}.mount; do
    ln -s /dev/null "$root/etc/systemd/system/$unit"
  done

  # The images have the names that kubeadm asks for, so that kind's configuration needs no change.
  names=$("$root/usr/bin/kubeadm" config images list --kubernetes-version "v$version")
  pause=$(grep /pause: <<<"$names")
  sed -i "s|@PAUSE@|$pause|" "$root/etc/containerd/config.toml"
  install -D "$debian_root/bin/busybox" "$work/pause/bin/busybox"
  pack_image "$work/pause" '{"Entrypoint":["/bin/busybox","sleep","inf"]}' "$root/kind/images/pause.tar" "$pause"
  mapfile -t names < <(grep -v /pause: <<<"$names")
  pack_control_plane "$debian_root" "$work/conda/bin" "$work/control-plane" "$root/kind/images/control-plane.tar" "${names[@]}"
  rm -rf "$work"
}

# pack_control_plane DEBIAN_ROOT PROGRAMS FOLDER ARCHIVE NAME...: one image serves for etcd, kube-proxy, CoreDNS and the
# control plane. Its entry point is CoreDNS, since only that pod names no command.
pack_control_plane() {
  local debian_root=$1 programs=$2 image=$3 libraries=lib/x86_64-linux-gnu engine needed file
  engine=$(engine_root)
  cp -r "$offline/control-plane" "$image"
  install "$programs"/{kube-{apiserver,controller-manager,scheduler,proxy},coredns} "$image/usr/local/bin"
  install -D "$engine/usr/bin/etcd" "$image/usr/bin/etcd"
  install -D "$debian_root/bin/busybox" "$image/bin/sh"

  needed=$(chroot "$debian_root" sh -c "ldd /usr/sbin/xtables-nft-multi /usr/sbin/conntrack /usr/$libraries/xtables/*.so")
  for file in $(grep -oP '/\S+(?= \(0x)' <<<"$needed" | sort -u) /usr/sbin/{xtables-nft-multi,conntrack} \
    /"$libraries"/lib{dl.so.2,pthread.so.0,resolv.so.2}; do
    mkdir -p "$image${file%/*}"
    # A link in the Debian root may be absolute, so it is followed in there.
    chroot "$debian_root" cat "$file" >"$image$file"
    chmod 755 "$image$file"
  done
  mkdir -p "$image/usr/$libraries"
  cp -a "$debian_root/usr/$libraries/xtables" "$image/usr/$libraries"
  for file in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$image/usr/sbin/$file"; done
  pack_image "$image" '{"Env":["PATH=/usr/local/bin:/usr/sbin"],"Entrypoint":["/bin/sh","-c","exec coredns -conf /Corefile"]}' "${@:4}"
}
