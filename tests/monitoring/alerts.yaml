# For `promtool test rules`.
rule_files: [../../config/monitoring/alerts.yaml]
tests:
- name: a sound fleet with brief troubles raises nothing
  interval: 1m
  input_series:
  - {series: 'leader_election_master_status{name="kubefed-controller-manager",pod="one"}', values: 1x30}
  - {series: 'leader_election_master_status{name="kubefed-controller-manager",pod="two"}', values: 0x30}
  - {series: 'kubefedcluster_total{cluster="oslo",state="ready"}', values: 1x10 0 0 1x18}
  - {series: 'kubefedcluster_total{cluster="oslo",state="offline"}', values: 0x10 1 1 0x18}
  - {series: 'federation_stalled_objects{kind="FederatedJob"}', values: 0x20 1x9}
  - {series: 'federation_holds{kind="FederatedSecret"}', values: 0x30}
  - {series: 'federation_member_credentials_remaining_seconds{cluster="oslo"}', values: 520000-60x30}
  - {series: 'federation_agent_certificate_seconds_left{cluster="lima"}', values: 520000-60x30}
  - {series: 'federation_certificate_seconds_left{certificate="serving"}', values: 900000-60x30}
  - {series: 'federation_member_credentials_expiring{cluster="oslo"}', values: 1x30}
  - {series: 'federation_agent_certificate_lifetime_seconds{cluster="lima"}', values: 604800x30}
  - {series: 'federation_certificate_lifetime_seconds{certificate="serving"}', values: 2592000x30}
  - {series: 'controller_failures_total{controller="types"}', values: 0x20 1x9}
  promql_expr_test:
  - {expr: 'ALERTS{alertstate="firing"}', eval_time: 12m, exp_samples: []}
  - {expr: 'ALERTS{alertstate="firing"}', eval_time: 29m, exp_samples: []}
- name: credentials that last a day or two raise nothing while they are renewed
  interval: 1m
  input_series:
  - {series: 'leader_election_master_status{name="kubefed-controller-manager"}', values: 1x30}
  - {series: 'federation_member_credentials_remaining_seconds{cluster="oslo"}', values: 67000-60x30}
  - {series: 'federation_agent_certificate_seconds_left{cluster="lima"}', values: 76000-60x30}
  - {series: 'federation_certificate_seconds_left{certificate="serving"}', values: 20000-60x30}
  - {series: 'federation_member_credentials_expiring{cluster="oslo"}', values: 0x30}
  - {series: 'federation_agent_certificate_lifetime_seconds{cluster="lima"}', values: 86400x30}
  - {series: 'federation_certificate_lifetime_seconds{certificate="serving"}', values: 86400x30}
  - {series: 'federation_member_credentials_remaining_seconds{cluster="stuck"}', values: 40000-60x30}
  - {series: 'federation_member_credentials_expiring{cluster="stuck"}', values: 1x30}
  promql_expr_test:
  - expr: ALERTS{alertstate="firing"}
    eval_time: 25m
    exp_samples:
    - {value: 1, labels: 'ALERTS{alertname="FederationMemberCredentialsExpiring",alertstate="firing",severity="critical",cluster="stuck"}'}
- name: each lasting trouble raises its alert
  interval: 1m
  input_series:
  - {series: 'leader_election_master_status{name="kubefed-controller-manager"}', values: 0x30}
  - {series: 'kubefedcluster_total{cluster="oslo",state="offline"}', values: 1x30}
  - {series: 'federation_stalled_objects{kind="FederatedJob"}', values: 2x30}
  - {series: 'federation_holds{kind="FederatedSecret"}', values: 1x30}
  - {series: 'federation_member_credentials_remaining_seconds{cluster="oslo"}', values: 90000-60x30}
  - {series: 'federation_agent_certificate_seconds_left{cluster="lima"}', values: 90000-60x30}
  - {series: 'federation_certificate_seconds_left{certificate="serving"}', values: 90000-60x30}
  - {series: 'federation_member_credentials_expiring{cluster="oslo"}', values: 1x30}
  - {series: 'federation_agent_certificate_lifetime_seconds{cluster="lima"}', values: 604800x30}
  - {series: 'federation_certificate_lifetime_seconds{certificate="serving"}', values: 2592000x30}
  - {series: 'controller_failures_total{controller="types"}', values: 0+1x30}
  promql_expr_test:
  - expr: ALERTS{alertstate="firing"}
    eval_time: 25m
    exp_samples:
    - {value: 1, labels: 'ALERTS{alertname="FederationNoLeader",alertstate="firing",severity="critical"}'}
    - {value: 1, labels: 'ALERTS{alertname="FederationMemberNotReady",alertstate="firing",severity="warning",cluster="oslo"}'}
    - {value: 1, labels: 'ALERTS{alertname="FederationObjectsStalled",alertstate="firing",severity="warning",kind="FederatedJob"}'}
    - {value: 1, labels: 'ALERTS{alertname="FederationRemovalsHeld",alertstate="firing",severity="warning",kind="FederatedSecret"}'}
    - {value: 1, labels: 'ALERTS{alertname="FederationMemberCredentialsExpiring",alertstate="firing",severity="critical",cluster="oslo"}'}
    - {value: 1, labels: 'ALERTS{alertname="FederationAgentCertificateExpiring",alertstate="firing",severity="warning",cluster="lima"}'}
    - {value: 1, labels: 'ALERTS{alertname="FederationCertificateExpiring",alertstate="firing",severity="warning",certificate="serving"}'}
    - {value: 1, labels: 'ALERTS{alertname="FederationControllerFailing",alertstate="firing",severity="warning",controller="types"}'}
