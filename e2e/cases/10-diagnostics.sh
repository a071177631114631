# shellcheck shell=bash
# These need rights (to review tokens) and a writable folder that nothing else does.

step "the managers serve profiles, and a reader gets a token"
release --set 'controllermanager.controller.extraArgs={--profiling}'
ensure host create serviceaccount reader
ensure host create clusterrole reader --verb get --non-resource-url /metrics --non-resource-url '/debug/pprof/*'
ensure host create clusterrolebinding reader --clusterrole reader --serviceaccount default:reader
on host -n "$SYSTEM" apply -f - <<END
apiVersion: v1
kind: Service
metadata: {name: diagnostics}
spec: {type: NodePort, selector: {${MANAGER_PODS/=/: }}, ports: [{port: 8443, nodePort: 30443}]}
END
token=$(on host create token reader)
# The bundle is read each time, as any client has to, since a signer may be replaced.
fetch() {
  field host "$SYSTEM" configmap/federation-ca-bundle '.data.ca\.crt' >"$E2E_STATE/ca.crt" || return
  kubectl --kubeconfig /dev/null --server "https://$(address_of host):30443" --token "$token" \
    --certificate-authority "$E2E_STATE/ca.crt" --tls-server-name "federation-webhook.$SYSTEM.svc" get --raw "$1"
}

step "metrics and a processor profile can be read, and nothing else"
eventually "metrics are served" says federation_build_info fetch /metrics
refuses Forbidden fetch /configz
fetch '/debug/pprof/profile?seconds=2' >"$E2E_STATE/profile"
zgrep --text --count nanoseconds "$E2E_STATE/profile"
on host -n "$SYSTEM" delete service diagnostics
