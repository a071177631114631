# Prometheus rules for the manager. See docs/reference/monitoring.md.
groups:
- name: federation
  rules:
  - alert: FederationNoLeader
    expr: absent(leader_election_master_status{name="kubefed-controller-manager"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: 'No manager leads, so nothing is delivered or repaired.'
      description: 'Run `federation doctor`, and read the log of deployment/kubefed-controller-manager.'
  - alert: FederationMemberNotReady
    expr: max by (namespace, cluster) (kubefedcluster_total{state!="ready"}) == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: 'Member {{ $labels.cluster }} is not ready, and gets no edits.'
      description: '`federation status` gives the cause.'
  - alert: FederationObjectsStalled
    expr: max by (namespace, kind) (federation_stalled_objects) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: 'Objects of kind {{ $labels.kind }} need a person: a refusal, a pause, a failed workload or a failed rollout.'
      description: '`federation status` lists them first.'
  - alert: FederationRemovalsHeld
    expr: max by (namespace, kind) (federation_holds) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: 'Copies of kind {{ $labels.kind }} wait for an approval.'
      description: 'See `federation holds`, and undo the cause or approve.'
  - alert: FederationMemberCredentialsExpiring
    # A token that the member caps at a day or two is always near its end, and is renewed all the same.
    expr: >-
      min by (namespace, cluster) (federation_member_credentials_remaining_seconds) < 2 * 86400
      and max by (namespace, cluster) (federation_member_credentials_expiring) == 1
    for: 15m
    labels: {severity: critical}
    annotations:
      summary: 'The credentials of member {{ $labels.cluster }} are not being renewed, and expire within two days.'
      description: '`federation doctor` says why they are not renewed.'
  - alert: FederationAgentCertificateExpiring
    # It is renewed after a seventh of its life.
    expr: >-
      min by (namespace, cluster) (federation_agent_certificate_seconds_left < 2 * 86400
      and federation_agent_certificate_seconds_left < 0.5 * federation_agent_certificate_lifetime_seconds)
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: 'The certificate of the agent in {{ $labels.cluster }} is not being renewed, and expires within two days.'
      description: 'Read the log of its deployment/member-agent.'
  - alert: FederationCertificateExpiring
    # The signer is replaced last, with a tenth of its life left.
    expr: >-
      min by (namespace, certificate) (federation_certificate_seconds_left < 2 * 86400
      and federation_certificate_seconds_left < 0.08 * federation_certificate_lifetime_seconds)
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: 'The {{ $labels.certificate }} certificate of the manager is not being renewed, and expires within two days.'
      description: 'Run `federation doctor`. A certificate that you provide is yours to renew.'
  - alert: FederationControllerFailing
    expr: sum by (namespace, controller) (increase(controller_failures_total[15m])) > 3
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: 'Controller {{ $labels.controller }} keeps failing.'
      description: 'Read the log of deployment/kubefed-controller-manager.'
