# shellcheck shell=bash

holder_is_not() { local holder && holder=$(lease_holder) && [[ $holder && $holder != "$1" ]]; }

before=$(pods shop web)
start_edits shop

step "helm upgrade replaces both managers during edits"
old=$(managers)
prints 2 wc -w <<<"$old"
release --set-string "controllermanager.controller.podAnnotations.replaced=$EPOCHSECONDS"
for pod in $old; do absent host -n "$SYSTEM" "$pod"; done
edits_go_on

step "the leader is killed, with no chance to hand over"
holder=$(lease_holder)
victim=$(leader)
container=$(field host "$SYSTEM" "$victim" '.status.containerStatuses[0].containerID')
node host ctr --namespace k8s.io tasks kill --signal SIGKILL "${container#*://}"
eventually "it has died" prints 137 field host "$SYSTEM" "$victim" '.status.containerStatuses[0].lastState.terminated.exitCode'
eventually "another leads" holder_is_not "$holder"
edits_go_on
stop_edits

step "all $(edits) edits are on both members, and no pod was disturbed"
no_edit_is_lost
prints "$before" pods shop web
settled
