# KubeFed's values keep their names. docs/reference/installation.md describes them all.
global:
  # Cluster or Namespaced; empty means Cluster. It cannot be changed later.
  scope: ""

controllermanager:
  # With false, only the CRDs, the KubeFedConfig and the types are installed.
  enabled: true

  # The KubeFedConfig. What is left out here has the default of its CRD, and a change needs no restart.
  clusterAvailableDelay:
  clusterUnavailableDelay:
  cacheSyncTimeout:
  leaderElectLeaseDuration:
  leaderElectRenewDeadline:
  leaderElectRetryPeriod:
  leaderElectResourceLock:
  clusterHealthCheckPeriod:
  clusterHealthCheckFailureThreshold:
  clusterHealthCheckSuccessThreshold:
  clusterHealthCheckTimeout:
  syncController: {}
  statusController: {}
  deletionGuard: {}
  featureGates: {}
  resourceSync: []
  # Only for a rebuilt host, which needs its predecessor's. Otherwise the manager chooses one.
  federationID:

  # Default types that the release leaves out, such as jobs.batch.
  excludedTypes: []

  commonNodeSelector: {}
  commonTolerations: []
  imagePullSecrets: []

  controller:
    repository: ""
    image: federation
    # Empty means the chart's appVersion.
    tag: ""
    imagePullPolicy: IfNotPresent
    replicaCount: 2
    logLevel: 2
    # The TLS port, on which the API server calls the webhook. Empty means 8443, and on GKE 10250.
    securePort:
    extraArgs: []
    env: {}
    annotations: {}
    podAnnotations: {}
    podLabels: {}
    affinity: {}
    priorityClassName: ""
    # Laid over those in base/manager.yaml, where a null removes an entry.
    resources: {}
    podSecurityContext: {}
    # Gives each controller an account of its own.
    useServiceAccountCredentials: false
    # Replaces the pods at every upgrade.
    forceRedeployment: false

  # The port for the agents of pull members, and the Service federation-agents.
  agents:
    enabled: false
    service:
      type: ClusterIP
      nodePort:
      annotations: {}
      loadBalancerSourceRanges: []

  # The metrics Service.
  service:
    labels: {}
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}

  rbac:
    # API groups of federated types beside types.kubefed.io, for those that `federation enable` did not make.
    federatedGroups: []
    # In scope Namespaced, also grants the cluster-wide rights that the webhook and token checks need.
    tlsPort: false
    # In scope Cluster, the ClusterRoles kubefed-admin, kubefed-edit and kubefed-view.
    userRoles: true

  # Has cert-manager issue the TLS port's certificate, which the manager otherwise makes itself.
  certManager:
    enabled: false
    rootCertificate:
      organizations: []
      dnsNames: [ca.webhook.kubefed]
      commonName: ca.webhook.kubefed
