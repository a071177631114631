# shellcheck shell=bash

SYSTEM=team

step "helm installs with scope Namespaced, and both members join"
release --set global.scope=Namespaced
join_members

step "a Deployment in the namespace runs"
deploy "$SYSTEM" web
doctor_passes
before=$(pods "$SYSTEM" web)

step "no account reaches beyond the namespace"
for account in host:kubefed-controller oslo:oslo-host lima:member-agent; do
  can_i=(on "${account%:*}" auth can-i --as "system:serviceaccount:$SYSTEM:${account#*:}" list secrets)
  prints yes "${can_i[@]}" -n "$SYSTEM"
  refuses '^no' "${can_i[@]}" -n default
done

step "an object elsewhere is left alone"
federated ConfigMap default outside '{}' | on host apply -f -
delivers "$SYSTEM"
prints '' field host default federatedconfigmap/outside .metadata.finalizers
for member in "${MEMBERS[@]}"; do absent "$member" configmap/outside; done

step "unjoining and uninstalling leave the pods running"
for member in "${MEMBERS[@]}"; do federation unjoin "$member"; done
remove_release
federation uninstall --yes
prints "$before" pods "$SYSTEM" web
for cluster in "${CLUSTERS[@]}"; do on "$cluster" delete namespace "$SYSTEM" --wait=false; done
