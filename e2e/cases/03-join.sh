# shellcheck shell=bash

step "oslo joins in push mode, and lima in pull mode"
ensure lima create namespace "$SYSTEM"
on lima label --overwrite namespace "$SYSTEM" pod-security.kubernetes.io/enforce=restricted
join_members
prints 1 field lima "$SYSTEM" deployment/member-agent .status.readyReplicas

step "the host has no way into lima: no route, and no credential"
host_calls() { "$E2E_PROVIDER" node host timeout 20 bash -c ": </dev/tcp/$(address_of "$1")/6443"; }
host_calls oslo
refuses 'Network is unreachable|Connection refused' host_calls lima
prints Pull field host "$SYSTEM" kubefedcluster/lima .spec.mode
prints '' field host "$SYSTEM" kubefedcluster/lima .spec.secretRef
