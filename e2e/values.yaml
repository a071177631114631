controllermanager:
  controller: {repository: "", image: federation, tag: e2e, imagePullPolicy: Never}
  agents:
    enabled: true
    service: {type: NodePort, nodePort: 30444}
  # Short, so that failover takes little time.
  clusterAvailableDelay: 3s
  clusterUnavailableDelay: 5s
  clusterHealthCheckPeriod: 3s
