controllermanager:
  controller:
    repository: ""
    image: federation
    tag: e2e
    imagePullPolicy: Never
    # From the start, since a new lifetime holds only from an agent's next renewal.
    extraArgs: [--agent-cert-lifetime=5m]
  agents:
    enabled: true
    service: {type: NodePort, nodePort: 30444}
  # Short, so that failover takes little time.
  clusterAvailableDelay: 3s
  clusterUnavailableDelay: 5s
  clusterHealthCheckPeriod: 3s
