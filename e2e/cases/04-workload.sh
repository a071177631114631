# shellcheck shell=bash

step "a Deployment is Ready on the host once its pods are"
federate_namespace shop
deploy shop web
doctor_passes

step "one whose pods cannot start is delivered, but not Ready"
workload shop broken missing:e2e | on host apply -f -
await host -n shop federateddeployment/broken --for=condition=Propagation
for member in "${MEMBERS[@]}"; do
  eventually "its pods are stuck" says ErrImageNeverPull on "$member" -n shop get pods -l app=broken
done
prints False field host shop federateddeployment/broken '.status.conditions[?(@.type=="Ready")].status'

step "deleting it removes its pods"
on host -n shop delete federateddeployment/broken --timeout="${PATIENCE}s"
for member in "${MEMBERS[@]}"; do eventually "its pods have gone" absent "$member" -n shop pods -l app=broken; done

step "the chart's rights cover a type that is enabled later, in a group of its own"
federation enable limitranges --federated-group types.example.com
federated LimitRange shop limits '{spec: {limits: []}}' | sed 's/types.kubefed.io/types.example.com/' | on host apply -f -
await host -n shop federatedlimitrange/limits --for=condition=Ready
for member in "${MEMBERS[@]}"; do on "$member" -n shop get limitrange/limits; done
