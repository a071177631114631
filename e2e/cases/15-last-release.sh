# shellcheck shell=bash
# Follows the guide's steps for an upgrade, from the last release's chart, command and image.

SYSTEM=upgraded
last=$E2E_STATE/last-release

manager_images() { on host -n "$SYSTEM" get pods -l "$MANAGER_PODS" -o 'jsonpath={.items[*].spec.containers[0].image}'; }
# A text that changes if a pod is disturbed, or if a copy is replaced or loses its address or its data.
fleet() {
  local member
  pods cafe web && pods cafe split || return
  for member in "${MEMBERS[@]}"; do
    on "$member" -n cafe get service/web secret/login -o 'jsonpath={range .items[*]}{.metadata.uid} {.spec.clusterIP} {.data}{"\n"}{end}' || return
  done
}

step "the last release installs, and joins both members"
# Helm would keep CRDs that exist, and the upgrade would then not start from the old ones.
eventually "the host has no other installation" absent host crd federateddeployments.types.kubefed.io kubefedclusters.core.kubefed.io
helm install federation "$last/config/chart" --namespace "$SYSTEM" --create-namespace --values "$last/e2e/values.yaml" \
  --set controllermanager.controller.tag=last-release --wait --timeout "${PATIENCE}s"
settled
E2E_CLI=$last/federation join_members federation:last-release
prints 'federation:last-release federation:last-release' manager_images

step "it delivers a Deployment, one whose replicas are split, a Service and a Secret"
federate_namespace cafe
deploy cafe web
deploy_split cafe split
{
  federated Service cafe web '{spec: {selector: {app: web}, ports: [{port: 80}]}}'
  federated Secret cafe login '{stringData: {user: barista}}'
} | on host apply -f -
await host -n cafe federatedservice/web federatedsecret/login --for=condition=Ready
before=$(fleet)
start_edits cafe
edits_flow

step "the CRDs and the managers are upgraded during edits, and the old agent goes on delivering"
federation install --no-workload
helm upgrade federation config/chart --namespace "$SYSTEM" --reset-then-reuse-values \
  --set controllermanager.controller.tag=e2e --wait --timeout "${PATIENCE}s"
settled
prints 'federation:e2e federation:e2e' manager_images
edits_flow
prints federation:last-release agent_image
prints "$before" fleet

step "the agent is upgraded during edits"
upgrade_agents federation:e2e "${PATIENCE}s"
eventually "only the new agent runs" prints federation:e2e agent_image
edits_flow
stop_edits

step "all $(edits) edits are on both members, every object is Ready, and no pod was disturbed"
no_edit_is_lost
await host -n cafe federateddeployments,federatedservices,federatedsecrets,rsp --all --for=condition=Ready
doctor_passes
prints "$before" fleet

step "the new release removes a copy that the last one made"
on host -n cafe delete federatedsecret/login --timeout="${PATIENCE}s"
for member in "${MEMBERS[@]}"; do absent "$member" -n cafe secret/login; done

on host -n "$SYSTEM" delete rolloutpolicy/agents
for member in "${MEMBERS[@]}"; do federation unjoin "$member"; done
remove_release
federation uninstall --yes
for cluster in "${CLUSTERS[@]}"; do on "$cluster" delete namespace cafe "$SYSTEM" --ignore-not-found --wait=false; done
