# shellcheck shell=bash

runs() { prints "$2 $2" field "$1" shop deployment/split '.spec.replicas} {.status.readyReplicas'; }
balanced() { runs oslo 2 && runs lima 2; }

step "four replicas are split between the members"
on host apply -f - <<END
apiVersion: scheduling.kubefed.io/v1alpha1
kind: ReplicaSchedulingPreference
metadata: {namespace: shop, name: split}
spec: {targetKind: FederatedDeployment, totalReplicas: 4, rebalance: true}
END
workload shop split | on host apply -f -
eventually "each runs two" balanced
before=$(pods shop web)

# So that a failure leaves no member cut off, and its logs can be read.
trap '[[ ! ${lost:-} ]] || "$E2E_PROVIDER" reconnect "$lost"' EXIT
for pair in oslo:lima lima:oslo; do
  lost=${pair%:*} other=${pair#*:}
  step "$lost is cut off, and $other takes its replicas"
  "$E2E_PROVIDER" cut_off "$lost"
  await host -n "$SYSTEM" "kubefedcluster/$lost" --for=condition=Ready=false
  eventually "$other runs all four" runs "$other" 4
  await host -n shop rsp/split --for=jsonpath="{.status.clusters[?(@.name==\"$lost\")].state}"=FailedOver

  step "$lost returns, and so do its replicas"
  "$E2E_PROVIDER" reconnect "$lost"
  lost=
  members_ready
  eventually "each runs two again" balanced
  await host -n shop rsp/split federateddeployment/split --for=condition=Ready
done
prints "$before" pods shop web
