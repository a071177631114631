# The manager makes the webhook's Service itself.
metrics:
  apiVersion: v1
  kind: Service
  metadata:
    name: kubefed-controller-manager-metrics-service
    labels: {kubefed-control-plane: controller-manager, app.kubernetes.io/component: metrics}
  spec:
    selector: {kubefed-control-plane: controller-manager}
    ports:
    - {name: metrics, port: 9090, targetPort: metrics}
agents:
  apiVersion: v1
  kind: Service
  metadata:
    name: federation-agents
    labels: {kubefed-control-plane: controller-manager, app.kubernetes.io/component: agents}
  spec:
    selector: {kubefed-control-plane: controller-manager}
    ports:
    - {name: agents, port: 8444, targetPort: agents}
