# shellcheck shell=bash

SYSTEM=without-helm
install=(federation install --agent-service-type NodePort)

step "install names an image that cannot be pulled"
refuses 'registry.invalid/federation:none cannot be pulled' "${install[@]}" --image registry.invalid/federation:none --timeout 30s

step "and one whose program cannot start"
refuses 'executable file not found' "${install[@]}" --image workload:e2e --timeout 30s

step "a rerun with a good image mends it"
"${install[@]}" --image federation:e2e --timeout "${PATIENCE}s"
prints 2 field host "$SYSTEM" "$MANAGER" .status.readyReplicas
settled

step "members join, a Deployment runs, and the webhook answers"
join_members
federate_namespace blog
deploy blog web
eventually "the webhook answers" webhook_refuses blog
doctor_passes
before=$(pods blog web)

step "uninstall removes the managers, and leaves the pods running"
for member in "${MEMBERS[@]}"; do federation unjoin "$member"; done
federation uninstall --yes
no_managers
prints "$before" pods blog web
for cluster in "${CLUSTERS[@]}"; do on "$cluster" delete namespace blog "$SYSTEM" --ignore-not-found --wait=false; done
