# shellcheck shell=bash

step "oslo joins in push mode, and lima in pull mode"
ensure lima create namespace "$SYSTEM"
on lima label --overwrite namespace "$SYSTEM" pod-security.kubernetes.io/enforce=restricted
join_members
prints 1 field lima "$SYSTEM" deployment/member-agent .status.readyReplicas

step "the host has no way into lima: no route, and no credential"
host_calls() { node host timeout 20 bash -c ": </dev/tcp/$(address_of "$1")/$2"; }
for member in "${MEMBERS[@]}"; do
  on "$member" -n kube-system apply -f - <<END
apiVersion: v1
kind: Service
metadata: {name: probe}
spec: {type: NodePort, selector: {k8s-app: kube-dns}, ports: [{port: 53, nodePort: 30053}]}
END
  # Each member's own node shows that the port is open.
  eventually "$member serves its NodePort" node "$member" timeout 20 bash -c ": </dev/tcp/$(address_of "$member")/30053"
done
for port in 6443 30053; do
  host_calls oslo "$port"
  refuses 'Connection refused' host_calls lima "$port"
done
prints Pull field host "$SYSTEM" kubefedcluster/lima .spec.mode
prints '' field host "$SYSTEM" kubefedcluster/lima .spec.secretRef
