# shellcheck shell=bash

step "four replicas are split between the members"
deploy_split shop split
before=$(pods shop web)

# So that a failure leaves no member cut off, and its logs can be read.
trap '[[ ! ${lost:-} ]] || reconnect "$lost"' EXIT
for pair in oslo:lima lima:oslo; do
  lost=${pair%:*} other=${pair#*:}
  step "$lost is cut off, and $other takes its replicas"
  cut_off "$lost"
  await host -n "$SYSTEM" "kubefedcluster/$lost" --for=condition=Ready=false
  eventually "$other runs all four" runs "$other" shop split 4
  await host -n shop rsp/split --for=jsonpath="{.status.clusters[?(@.name==\"$lost\")].state}"=FailedOver
  refuses 'deadline exceeded|[Tt]imeout' on "$lost" --request-timeout=3s get --raw /readyz
  # Seen from its own node, the member keeps its share while it is alone.
  prints 2 node "$lost" kubectl --kubeconfig /etc/kubernetes/admin.conf -n shop get deployment/split -o 'jsonpath={.status.readyReplicas}'

  step "$lost returns, and so do its replicas"
  reconnect "$lost"
  lost=
  members_ready
  eventually "each runs two again" balanced shop split
  await host -n shop rsp/split federateddeployment/split --for=condition=Ready
done
prints "$before" pods shop web
