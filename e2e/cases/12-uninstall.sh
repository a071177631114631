# shellcheck shell=bash

before=$(pods shop web)

step "lima is unjoined, and its agent goes"
federation unjoin lima
eventually "the agent has gone" absent lima -n "$SYSTEM" deployments,pods
absent host -n "$SYSTEM" kubefedcluster/lima
prints "$before" pods shop web

step "helm uninstalls while oslo is a member"
remove_release
prints "$before" pods shop web

step "oslo is unjoined, and the rest is uninstalled"
federation unjoin oslo
absent oslo -n "$SYSTEM" serviceaccount/oslo-host
federation uninstall --yes
eventually "the CRDs have gone" absent host crd federateddeployments.types.kubefed.io kubefedclusters.core.kubefed.io
prints "$before" pods shop web
for cluster in "${CLUSTERS[@]}"; do on "$cluster" delete namespace shop "$SYSTEM" --ignore-not-found --wait=false; done
