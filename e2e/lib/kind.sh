# shellcheck shell=bash
# Creating the clusters with kind, and acting on their nodes. Each cluster is one node.

CLUSTERS=(host oslo lima)
PREFIX=federation-e2e-
export KIND_EXPERIMENTAL_PROVIDER=docker

# create_clusters IMAGE...: creates the clusters side by side, each from its node image, and writes a kubeconfig for each.
create_clusters() {
  local images=("$@") index jobs=() failed=() existing
  existing=$(kind get clusters 2>&1) || fail "kind cannot list its clusters: $existing"
  [[ $existing != *$PREFIX* ]] || fail "kind has clusters named $PREFIX* from another checkout: delete them"
  for index in "${!CLUSTERS[@]}"; do
    create_cluster "${CLUSTERS[index]}" "${images[index]}" &>"$E2E_STATE/logs/start-${CLUSTERS[index]}.log" &
    jobs+=($!)
  done
  # All are waited for, so that none is still starting when the clusters are deleted after a failure.
  for index in "${!jobs[@]}"; do wait "${jobs[index]}" || failed+=("${CLUSTERS[index]}"); done
  ((${#failed[@]} == 0)) || fail "kind could not start ${failed[*]}: see $E2E_STATE/logs/start-${failed[0]}.log"
  refuse_calls lima host oslo
}

# A node that fails to start is retained, so that its journal can be saved.
create_cluster() {
  local config=$E2E_STATE/$1.kind kubeconfig=$E2E_STATE/$1.kubeconfig template
  template=$(<e2e/kind/cluster.yaml)
  echo "${template/@POLICY@/"$PWD/e2e/kind/audit-policy.yaml"}" >"$config"
  kind create cluster --name "$PREFIX$1" --image "$2" --config "$config" --kubeconfig "$kubeconfig" --retain
  # kind's address on loopback means nothing to a pod. The node's own serves this machine and the other clusters alike.
  kubectl --kubeconfig "$kubeconfig" config set-cluster "kind-$PREFIX$1" --server "https://$(address_of "$1"):6443"
  eventually "$1 has DNS" kubectl --kubeconfig "$kubeconfig" --namespace kube-system \
    wait --for=condition=Available deployment/coredns --timeout=10s
}

delete_clusters() {
  local cluster
  for cluster in "${CLUSTERS[@]}"; do
    [[ ! -f $E2E_STATE/$cluster.kind ]] || kind delete cluster --quiet --name "$PREFIX$cluster" --kubeconfig "$E2E_STATE/$cluster.kubeconfig"
  done
}

# node CLUSTER COMMAND...: runs a command on the cluster's node.
node() { docker exec --interactive "$PREFIX$1-control-plane" "${@:2}"; }

address_of() { docker inspect --format '{{.NetworkSettings.Networks.kind.IPAddress}}' "$PREFIX$1-control-plane"; }

# load CLUSTER ARCHIVE
load() { kind load image-archive --quiet "$2" --name "$PREFIX$1"; }

# refuse_calls CLUSTER CALLER...: CLUSTER may call the callers, but they cannot call it. A call to a NodePort passes FORWARD,
# and not INPUT. The rules must come before kube-proxy's, which are in place once the cluster has DNS.
refuse_calls() {
  local caller chain
  for caller in "${@:2}"; do
    for chain in INPUT FORWARD; do
      node "$1" iptables --wait --insert "$chain" --source "$(address_of "$caller")" --match conntrack --ctstate NEW --jump REJECT
    done
  done
}

# These rules drop every packet to and from a node, which goes on running.
PARTITION=('PREROUTING --in-interface eth0 --jump DROP' 'POSTROUTING --out-interface eth0 --jump DROP')

# mangle CLUSTER ACTION RULE
mangle() { node "$1" sh -c "iptables --wait --table mangle $2 $3"; }

cut_off() {
  local rule
  for rule in "${PARTITION[@]}"; do mangle "$1" --insert "$rule"; done
}

# A cluster that is not cut off stays as it is.
reconnect() {
  local rule
  for rule in "${PARTITION[@]}"; do
    while mangle "$1" --check "$rule" 2>/dev/null; do mangle "$1" --delete "$rule" || return; done
  done
}
