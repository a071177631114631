# shellcheck shell=bash

step "the API server reaches the webhook through its Service"
prints federation-webhook field host '' "validatingwebhookconfiguration/federation-webhook-$SYSTEM" \
  '.webhooks[0].clientConfig.service.name'
eventually "a forbidden override is refused" webhook_refuses shop

step "a name that is no member's draws a warning"
says 'Warning: .*olso' on host -n shop patch federateddeployment/web --dry-run=server --type merge \
  --patch '{"spec":{"placement":{"clusters":[{"name":"olso"}]}}}'
