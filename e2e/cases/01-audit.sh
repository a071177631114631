# shellcheck shell=bash
# The check for RBAC denials must be able to see one, in every cluster.

for cluster in "${CLUSTERS[@]}"; do
  step "a denial in $cluster is found"
  ensure "$cluster" create serviceaccount canary
  token=$(on "$cluster" create token canary)
  kubectl config set-credentials canary --token "$token"
  refuses Forbidden on "$cluster" --user canary get secrets
  eventually "the denial is found" says 'default:canary may not list /api/v1/namespaces/default/secrets' denials "$cluster"
done
