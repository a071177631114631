# shellcheck shell=bash
# A steady load of edits. Each creates an object and changes another, so a lost one is not covered up by the next.

# start_edits NAMESPACE: the edits go on until `stop_edits`, or the end of the case.
start_edits() {
  edited=$1 batch=b$EPOCHSECONDS accepted=$E2E_STATE/accepted-edits stop=$E2E_STATE/stop-edits
  rm -f "$stop"
  : >"$accepted"
  edit_steadily &
  editor=$!
  trap 'touch "$stop"' EXIT
  edits_go_on
}

edit_steadily() {
  local number=0
  until [[ -f $stop ]]; do
    number=$((number + 1))
    {
      federated ConfigMap "$edited" "$batch-$number" "{metadata: {labels: {batch: $batch}}, data: {number: '$number'}}"
      federated ConfigMap "$edited" latest "{data: {number: '$number'}}"
    } | on host apply --server-side --validate=false -f -
    echo "$number" >>"$accepted"
    sleep 0.5
  done
}

stop_edits() {
  touch "$stop"
  wait "$editor" || fail "the host refused an edit"
}

edits() { wc -l <"$accepted"; }
edits_reach() { (($(edits) >= $1)); }
edits_go_on() { eventually "the host accepts edits" edits_reach $(($(edits) + 3)); }

# An edit that is made from now on reaches every member.
edits_flow() {
  local member
  edits_go_on
  for member in "${MEMBERS[@]}"; do eventually "$member gets edits" on "$member" -n "$edited" get "configmap/$batch-$(edits)"; done
}

arrived() { on "$1" -n "$edited" get configmaps -l "batch=$batch" -o 'jsonpath={range .items[*]}{.data.number}{"\n"}{end}' | sort -n; }

no_edit_is_lost() {
  local member
  for member in "${MEMBERS[@]}"; do
    eventually "$member has every new object" prints "$(<"$accepted")" arrived "$member"
    eventually "$member has the last change" prints "$(edits)" field "$member" "$edited" configmap/latest .data.number
  done
}
