# shellcheck shell=bash

stored() { field host "$SYSTEM" "secret/$1" '.data.tls\.crt' | base64 --decode; }
bundle() { field host "$SYSTEM" configmap/federation-ca-bundle '.data.ca\.crt'; }
signer_is_not() { local signer && signer=$(stored federation-signer) && [[ $signer && $signer != "$1" ]]; }
bundle_lacks() { local trusted && trusted=$(bundle) && [[ $trusted && $trusted != *"$1"* ]]; }

step "the managers are given short lifetimes"
first=$(stored federation-signer)
release --set 'controllermanager.controller.extraArgs={--signer-lifetime=2m,--cert-lifetime=30s}'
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

step "a restarted agent gets in under the new signer"
on lima -n "$SYSTEM" rollout restart deployment/member-agent
on lima -n "$SYSTEM" rollout status deployment/member-agent --timeout="${PATIENCE}s"
delivers shop

step "the usual lifetimes return"
release
delivers shop
