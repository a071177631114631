# shellcheck shell=bash
# The chart grants the rights for these two only when they are asked for.

step "each controller gets an account of its own, and a ConfigMap is to be copied"
ensure host -n "$SYSTEM" create configmap trusted --from-literal "value=$EPOCHREALTIME"
wanted=$(field host "$SYSTEM" configmap/trusted .data.value)
release --set controllermanager.controller.useServiceAccountCredentials=true \
  --set-json 'controllermanager.resourceSync=[{"kind":"ConfigMap","name":"trusted","hostNamespaces":["shop"],"memberNamespaces":["shop"]}]'

step "the copies arrive, edits are delivered, the webhook answers, and doctor finds no problem"
for cluster in "${CLUSTERS[@]}"; do
  eventually "$cluster has the copy" prints "$wanted" field "$cluster" shop configmap/trusted .data.value
done
delivers shop
eventually "the webhook answers" webhook_refuses shop
doctor_passes
