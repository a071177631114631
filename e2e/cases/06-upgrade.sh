# shellcheck shell=bash
# Each edit creates an object and changes another, so a lost one is not covered up by the next.

batch=b$EPOCHSECONDS
accepted=$E2E_STATE/accepted-edits
stop=$E2E_STATE/stop-edits

edit_steadily() {
  local number=0
  until [[ -f $stop ]]; do
    number=$((number + 1))
    {
      federated ConfigMap shop "$batch-$number" "{metadata: {labels: {batch: $batch}}, data: {number: '$number'}}"
      federated ConfigMap shop latest "{data: {number: '$number'}}"
    } | on host apply --server-side --validate=false -f -
    echo "$number" >>"$accepted"
    sleep 0.5
  done
}

edits() { wc -l <"$accepted"; }
edits_reach() { (($(edits) >= $1)); }
edits_go_on() { eventually "the host accepts edits" edits_reach $(($(edits) + 3)); }
arrived() { on "$1" -n shop get configmaps -l "batch=$batch" -o 'jsonpath={range .items[*]}{.data.number}{"\n"}{end}' | sort -n; }
holder_is_not() { local holder && holder=$(lease_holder) && [[ $holder && $holder != "$1" ]]; }

before=$(pods shop web)
rm -f "$stop"
: >"$accepted"
edit_steadily &
editor=$!
trap 'touch "$stop"' EXIT
edits_go_on

step "helm upgrade replaces both managers during edits"
old=$(managers)
prints 2 wc -w <<<"$old"
release --set-string "controllermanager.controller.podAnnotations.batch=$batch"
for pod in $old; do absent host -n "$SYSTEM" "$pod"; done
edits_go_on

step "the leader is killed, with no chance to hand over"
holder=$(lease_holder)
victim=$(leader)
container=$(field host "$SYSTEM" "$victim" '.status.containerStatuses[0].containerID')
"$E2E_PROVIDER" node host ctr --namespace k8s.io tasks kill --signal SIGKILL "${container#*://}"
eventually "it has died" prints 137 field host "$SYSTEM" "$victim" '.status.containerStatuses[0].lastState.terminated.exitCode'
eventually "another leads" holder_is_not "$holder"
edits_go_on
touch "$stop"
wait "$editor" || fail "the host refused an edit"

step "all $(edits) edits are on both members, and no pod was disturbed"
for member in "${MEMBERS[@]}"; do
  eventually "$member has every new object" prints "$(<"$accepted")" arrived "$member"
  eventually "$member has the last change" prints "$(edits)" field "$member" shop configmap/latest .data.number
done
prints "$before" pods shop web
settled
