# shellcheck shell=bash

name=store$EPOCHSECONDS
rollout() { federation rollout "$1" "$name" -n shop "${@:2}"; }
follow() { rollout status --timeout "${PATIENCE}s"; }
sleeps_for() { field "$1" shop "deployment/$name" '.spec.template.spec.containers[0].command[1]'; }
# The pods run `sleep SECONDS`, which fails at once unless that is a number.
declare_store() {
  federated Deployment shop "$name" "{spec: {replicas: 1, progressDeadlineSeconds: 20, minReadySeconds: 3,
    selector: {matchLabels: {app: $name}}, template: {metadata: {labels: {app: $name}}, spec: {terminationGracePeriodSeconds: 1,
    containers: [{name: main, image: 'workload:e2e', imagePullPolicy: Never, command: [sleep, '$1']}]}}}}" |
    on host label --local -f - -o yaml "release=$name" | on host apply -f -
}
crashed() { on "$1" -n shop get pods -l "app=$name" -o 'jsonpath={.items[*].status.containerStatuses[0].lastState.terminated.exitCode}'; }

step "a workload is released to the canary lima, and then to oslo"
on host -n "$SYSTEM" label --overwrite kubefedcluster/lima ring=canary
on host apply -f - <<END
apiVersion: scheduling.kubefed.io/v1alpha1
kind: RolloutPolicy
metadata: {namespace: shop, name: $name}
spec:
  selector: {matchLabels: {release: $name}}
  stages: [{name: canary, clusterSelector: {matchLabels: {ring: canary}}, soak: 2s}]
  onFailure: Rollback
END
refuses 'selects no federated object' follow
declare_store infinity
follow
for member in "${MEMBERS[@]}"; do prints 1 field "$member" shop "deployment/$name" .status.readyReplicas; done

step "an edit whose pod crashes fails in lima, is rolled back there, and never reaches oslo"
declare_store never
eventually "the canary's new pod has crashed" says '[1-9]' crashed lima
refuses 'revision 2 failed in lima.*was rolled back' follow
prints infinity sleeps_for lima
eventually "the crashing pod has gone" prints '' crashed lima
prints 1 field oslo shop "deployment/$name" .metadata.generation
prints never field host shop "federateddeployment/$name" '.spec.template.spec.template.spec.containers[0].command[1]'
await host -n shop "federateddeployment/$name" --for=condition=Stalled

step "a corrected edit goes through"
declare_store 86400
follow
for member in "${MEMBERS[@]}"; do prints 86400 sleeps_for "$member"; done
says '2 .* Failed' rollout history
on host -n shop delete "federateddeployment/$name" "rolloutpolicy/$name" --timeout="${PATIENCE}s"

step "lima's agent is upgraded, and an image that cannot start is taken back"
node lima ctr --namespace k8s.io images tag --force docker.io/library/federation:e2e docker.io/library/federation:next
upgrade_agents federation:next "${PATIENCE}s"
eventually "only the new agent runs" prints federation:next agent_image
refuses 'was rolled back' upgrade_agents workload:e2e 15s
eventually "the failed agent has gone" prints federation:next agent_image
on host -n "$SYSTEM" delete rolloutpolicy/agents
members_ready
delivers shop
