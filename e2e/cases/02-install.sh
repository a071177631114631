# shellcheck shell=bash

step "helm installs into a namespace that enforces the restricted profile"
ensure host create namespace "$SYSTEM"
on host label --overwrite namespace "$SYSTEM" pod-security.kubernetes.io/enforce=restricted
release
prints 2 field host "$SYSTEM" "$MANAGER" .status.readyReplicas
await host -n "$SYSTEM" federatedtypeconfigs --all --for=jsonpath='{.status.propagationController}'=Running

step "the manager keeps its disruption budget"
eventually "the budget allows one" prints 1 field host "$SYSTEM" pdb/federation-manager .status.disruptionsAllowed

step "the image has both programs, and its files are read-only"
inside=(on host -n "$SYSTEM" exec "$MANAGER" --)
says 'member-agent' "${inside[@]}" member-agent --help
# Programs that were given with --binaries may be of any build. The image's own build has no demo.
[[ $E2E_BINARIES ]] || refuses 'unrecognized subcommand' "${inside[@]}" federation demo
prints true field host "$SYSTEM" "$MANAGER" '.spec.template.spec.containers[0].securityContext.readOnlyRootFilesystem'
