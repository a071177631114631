# shellcheck shell=bash

step "oslo joins in push mode, and lima in pull mode"
ensure lima create namespace "$SYSTEM"
on lima label --overwrite namespace "$SYSTEM" pod-security.kubernetes.io/enforce=restricted
join_members
prints 1 field lima "$SYSTEM" deployment/member-agent .status.readyReplicas

step "the host holds no way into lima"
prints Pull field host "$SYSTEM" kubefedcluster/lima .spec.mode
prints '' field host "$SYSTEM" kubefedcluster/lima .spec.secretRef
