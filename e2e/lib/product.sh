# shellcheck shell=bash
# What several cases do with the product. A case that tests another installation sets SYSTEM.

SYSTEM=kube-federation-system
MEMBERS=(oslo lima)
MANAGER=deployment/kubefed-controller-manager
MANAGER_PODS=kubefed-control-plane=controller-manager
AGENT_PORT=30444

federation() { "$E2E_CLI" "$@" --kubefed-namespace "$SYSTEM" 2>&1; }

# release [HELM FLAG]...: installs or upgrades. Values that an earlier call set fall back to those of e2e/values.yaml.
release() {
  helm upgrade --install federation config/chart --namespace "$SYSTEM" --create-namespace --values e2e/values.yaml \
    --wait --timeout "${PATIENCE}s" "$@"
  settled
}

# Only pods of the present revision are left, and one of them leads.
settled() {
  on host -n "$SYSTEM" rollout status "$MANAGER" --timeout="${PATIENCE}s"
  eventually "the old managers have gone" prints "$(field host "$SYSTEM" "$MANAGER" .spec.replicas)" count_managers
  eventually "a manager leads" leader_runs
  await host -n "$SYSTEM" kubefedconfig/kubefed --for=condition=Available
}

managers() { on host -n "$SYSTEM" get pods -l "$MANAGER_PODS" -o name; }
count_managers() { managers | wc -l; }
lease_holder() { field host "$SYSTEM" lease/kubefed-controller-manager .spec.holderIdentity; }
leader() { lease_holder | sed -E 's|^federation/(.*)_.*|pod/\1|'; }
leader_runs() { says "(^|[[:space:]])$(leader)($|[[:space:]])" managers && [[ $(leader) ]]; }

# join_members [AGENT IMAGE]: the agent is given a name from its own cluster's DNS, which shows that names resolve in the image.
join_members() {
  on lima apply -f - <<END
{apiVersion: v1, kind: Service, metadata: {name: host, namespace: default}, spec: {clusterIP: None}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: host, namespace: default, labels: {kubernetes.io/service-name: host}}
addressType: IPv4
endpoints: [{addresses: ["$(address_of host)"]}]
ports: [{port: $AGENT_PORT}]
END
  federation join oslo
  federation join lima --pull --image "${1:-federation:e2e}" --timeout "${PATIENCE}s" \
    --manager-address "host.default:$(field host "$SYSTEM" service/federation-agents '.spec.ports[0].nodePort')"
  members_ready
}

doctor_passes() { eventually "doctor finds no problem" federation doctor; }

members_ready() { await host -n "$SYSTEM" --for=condition=Ready "${MEMBERS[@]/#/kubefedcluster/}"; }

agent_image() { on lima -n "$SYSTEM" get pods -l kubefed-control-plane=member-agent -o 'jsonpath={.items[*].spec.containers[0].image}'; }

# upgrade_agents IMAGE DEADLINE
upgrade_agents() {
  echo "{apiVersion: scheduling.kubefed.io/v1alpha1, kind: RolloutPolicy, metadata: {namespace: $SYSTEM, name: agents},
    spec: {agentImage: '$1', progressDeadline: $2, onFailure: Rollback}}" | sed '1i ---' | on host apply -f -
  federation rollout status agents -n "$SYSTEM" --timeout "${PATIENCE}s"
}

# federated KIND NAMESPACE NAME TEMPLATE: prints an object that is placed on every member.
federated() {
  echo "{apiVersion: types.kubefed.io/v1beta1, kind: Federated$1, metadata: {namespace: $2, name: $3},
    spec: {placement: {clusterSelector: {}}, template: $4}}" | sed '1i ---'
}

federate_namespace() {
  ensure host create namespace "$1"
  federated Namespace "$1" "$1" '{}' | on host apply -f -
}

# workload NAMESPACE NAME [IMAGE]: prints a FederatedDeployment of two replicas.
workload() {
  federated Deployment "$1" "$2" "{spec: {replicas: 2, selector: {matchLabels: {app: $2}}, template: {
    metadata: {labels: {app: $2}},
    spec: {terminationGracePeriodSeconds: 1, containers: [{name: main, image: '${3:-workload:e2e}', imagePullPolicy: Never}]}}}}"
}

# deploy NAMESPACE NAME: when the host calls a workload ready, its pods must already be.
deploy() {
  local member
  workload "$1" "$2" | on host apply -f -
  await host -n "$1" "federateddeployment/$2" --for=condition=Ready
  for member in "${MEMBERS[@]}"; do prints 2 field "$member" "$1" "deployment/$2" .status.readyReplicas; done
}

# deploy_split NAMESPACE NAME: declares a workload whose four replicas are split between the members, and waits until they run.
deploy_split() {
  on host apply -f - <<END
apiVersion: scheduling.kubefed.io/v1alpha1
kind: ReplicaSchedulingPreference
metadata: {namespace: $1, name: $2}
spec: {targetKind: FederatedDeployment, totalReplicas: 4, rebalance: true}
END
  workload "$1" "$2" | on host apply -f -
  eventually "each member runs two" balanced "$1" "$2"
}

# runs MEMBER NAMESPACE NAME COUNT
runs() { prints "$4 $4" field "$1" "$2" "deployment/$3" '.spec.replicas} {.status.readyReplicas'; }
balanced() { runs oslo "$1" "$2" 2 && runs lima "$1" "$2" 2; }

# pods NAMESPACE NAME: a text that changes if the workload or a pod of it is replaced, restarted or being deleted.
pods() {
  local member
  for member in "${MEMBERS[@]}"; do
    on "$member" get namespace "$1" -o 'jsonpath={.status.phase}{"\n"}' || return
    on "$member" -n "$1" get "deployment/$2" -o 'jsonpath={.metadata.uid} {.metadata.deletionTimestamp} {.spec.replicas}{"\n"}' || return
    on "$member" -n "$1" get pods -l "app=$2" -o 'jsonpath={range .items[*]}{.metadata.uid} {.metadata.deletionTimestamp}
      {.status.phase} {.status.containerStatuses[0].restartCount}{"\n"}{end}' || return
  done
}

# delivers NAMESPACE: a new value reaches every member.
delivers() {
  local value=v$EPOCHREALTIME member
  federated ConfigMap "$1" probe "{data: {value: '$value'}}" | on host apply -f -
  for member in "${MEMBERS[@]}"; do
    eventually "$member has the edit" prints "$value" field "$member" "$1" configmap/probe .data.value
  done
}

# No schema refuses this, and a call that fails is ignored: so the refusal shows that the API server reached the webhook.
webhook_refuses() {
  refuses 'admission webhook .* denied the request' on host create --dry-run=server -f - <<END
apiVersion: types.kubefed.io/v1beta1
kind: FederatedConfigMap
metadata: {namespace: $1, name: mistaken}
spec:
  placement: {clusterSelector: {}}
  template: {}
  overrides: [{clusterName: oslo, clusterOverrides: [{path: /metadata/name, value: other}]}]
END
}

# Helm takes the roles away without waiting for the pods, so the managers' last requests are refused. Those do not count.
remove_release() {
  no_denials
  helm uninstall federation --namespace "$SYSTEM" --wait --timeout "${PATIENCE}s"
  no_managers
  audit_from_now host
}

no_managers() { eventually "the managers have gone" absent host -n "$SYSTEM" pods -l "$MANAGER_PODS"; }
