# shellcheck shell=bash

stored() { field host "$SYSTEM" "secret/$1" '.data.tls\.crt' | base64 --decode; }
bundle() { field host "$SYSTEM" configmap/federation-ca-bundle '.data.ca\.crt'; }
signer_is_not() { local signer && signer=$(stored federation-signer) && [[ $signer && $signer != "$1" ]]; }
bundle_lacks() { local trusted && trusted=$(bundle) && [[ $trusted && $trusted != *"$1"* ]]; }
agents() { on lima -n "$SYSTEM" get pods -l kubefed-control-plane=member-agent -o name; }
agent_key() { field lima "$SYSTEM" secret/member-agent-identity '.data.tls\.key' | sha256sum; }
agent_key_is_not() { local key && key=$(agent_key) && [[ $key != "$1" ]]; }
# agent_has TEST SECONDS: compares the time that the agent's certificate has left, by a test such as -lt.
agent_has() {
  local expiry && expiry=$(field host "$SYSTEM" kubefedcluster/lima .status.agent.certificateExpiryTime) &&
    [[ $expiry ]] && test $(($(date --date "$expiry" +%s) - EPOCHSECONDS)) "$1" "$2"
}

step "the managers are given short lifetimes"
first=$(stored federation-signer)
release --set 'controllermanager.controller.extraArgs={--signer-lifetime=2m,--cert-lifetime=30s,--agent-cert-lifetime=5m}'
eventually "the first signer is replaced" signer_is_not "$first"
eventually "the webhook answers" webhook_refuses shop

step "the webhook answers throughout the life of a signer"
running=$(managers)
signer=$(stored federation-signer)
says 'BEGIN CERTIFICATE' echo "$signer"
deadline=$((SECONDS + PATIENCE))
until bundle_lacks "$signer"; do
  ((SECONDS < deadline)) || fail "the signer is still trusted after $PATIENCE s"
  webhook_refuses shop
  sleep 1
done
webhook_refuses shop
prints "$running" managers

step "the running agent renews its certificate, for a new key"
eventually "the agent's certificate is a short one" agent_has -lt 600
key=$(agent_key)
eventually "the agent has a new key" agent_key_is_not "$key"
delivers shop

step "a restarted agent gets in under the new signer"
old=$(agents)
on lima -n "$SYSTEM" rollout restart deployment/member-agent
on lima -n "$SYSTEM" rollout status deployment/member-agent --timeout="${PATIENCE}s"
eventually "the old agent has gone" absent lima -n "$SYSTEM" "$old"
delivers shop

step "the usual lifetimes return"
release
# The last short signer would expire under the next case, while that restarts the managers. No certificate outlives its
# signer, so one with more than two minutes left is from a signer of the usual lifetime.
eventually "the agent has a certificate from a lasting signer" agent_has -gt 150
delivers shop
