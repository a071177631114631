# shellcheck shell=bash
# Finds refused requests in the API servers' audit logs, which cover every service account outside kube-system.

audit_log() { node "$1" cat /var/log/audit/audit.log; }

# audit_from_now CLUSTER...: what has been logged so far no longer counts.
audit_from_now() {
  local cluster
  for cluster; do audit_log "$cluster" | wc -l >"$E2E_STATE/$cluster.audited"; done
}

# Status 403 also covers a refused escalation, which the authoriser does not see. A line that is being written is skipped.
denials() {
  audit_log "$1" | tail -n "+$(($(<"$E2E_STATE/$1.audited") + 1))" | jq --raw-input --raw-output 'fromjson?
    | select(.responseStatus.code == 403 and (.responseStatus.message // "" | contains("is being terminated") | not))
    | "\(.user.username) may not \(.verb) \(.requestURI | sub("[?].*"; ""))"' | sort | uniq -c
}

no_denials() {
  local cluster found
  for cluster in "${CLUSTERS[@]}"; do
    found=$(denials "$cluster")
    found=$(sed '/ system:serviceaccount:default:canary /d' <<<"$found")
    [[ ! $found ]] || fail "$cluster denied our accounts:"$'\n'"$found"
  done
}
