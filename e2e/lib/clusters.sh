# shellcheck shell=bash
# Reaching the clusters. The suite's kubeconfig holds the three of them and no other.

export KUBECONFIG=$E2E_STATE/kubeconfig KUBECACHEDIR=$E2E_STATE/cache
unset "${!HELM_KUBE@}"

write_kubeconfig() {
  local cluster
  for cluster in "${CLUSTERS[@]}"; do
    kubectl --kubeconfig "$E2E_STATE/$cluster.kubeconfig" config view --raw --minify -o json |
      jq --arg name "$cluster" '{name: $name, cluster: .clusters[0].cluster, user: .users[0].user}'
  done | jq --slurp '{
    apiVersion: "v1", kind: "Config", "current-context": "host",
    clusters: map({name, cluster}), users: map({name, user}), contexts: map({name, context: {cluster: .name, user: .name}})
  }' >"$KUBECONFIG"
  chmod 600 "$KUBECONFIG"
}

# on CLUSTER ARGUMENT...: kubectl.
on() { kubectl --context "$@"; }

# await CLUSTER ARGUMENT...: kubectl wait.
await() { on "$1" wait --timeout="${PATIENCE}s" "${@:2}"; }

# field CLUSTER NAMESPACE OBJECT JSONPATH
field() { on "$1" -n "$2" get "$3" -o "jsonpath={$4}"; }

# absent CLUSTER ARGUMENT...: the cluster answers, and has no such object.
absent() { prints '' on "$1" get --ignore-not-found -o name "${@:2}"; }

ensure() { on "$@" --dry-run=client -o json | on "$1" apply -f -; }

# Secrets are left out, since the logs may be published.
save_logs() {
  local cluster folder namespace pod
  set +e
  for cluster in "${CLUSTERS[@]}"; do
    folder=$E2E_STATE/logs/$cluster
    mkdir -p "$folder"
    {
      node "$cluster" journalctl --no-pager >"$folder/journal.log"
      audit_log "$cluster" >"$folder/audit.log"
      denials "$cluster" >"$folder/denials.txt"
      local ask=(on "$cluster" --request-timeout=20s)
      "${ask[@]}" get nodes,pods,deployments,services,leases -A -o yaml >"$folder/objects.yaml" || continue
      "${ask[@]}" get events -A --sort-by=.lastTimestamp >"$folder/events.txt"
      "${ask[@]}" get "$("${ask[@]}" api-resources -o name | grep 'kubefed\.io$' | paste -sd,)" -A -o yaml >"$folder/federated.yaml"
      while read -r namespace pod _; do
        "${ask[@]}" -n "$namespace" logs "$pod" >"$folder/$namespace.$pod.log"
        "${ask[@]}" -n "$namespace" logs "$pod" --previous >"$folder/$namespace.$pod.previous.log"
      done < <("${ask[@]}" get pods -A --no-headers)
    } 2>"$folder/errors.txt"
  done
  find "$E2E_STATE/logs" -type f -empty -delete
  echo "The logs are in $E2E_STATE/logs" >&2
}
