# The agent's Deployment in a pull member, less what the flags of `federation join --pull` decide.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: member-agent
  labels: {kubefed-control-plane: member-agent}
spec:
  replicas: 1
  selector:
    matchLabels: {kubefed-control-plane: member-agent}
  # Agents elect a leader, so an old and a new one may overlap.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        kubefed-control-plane: member-agent
        app.kubernetes.io/name: federation
    spec:
      serviceAccountName: member-agent
      automountServiceAccountToken: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 1001
        runAsGroup: 1001
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: member-agent
        command: [member-agent]
        ports:
        - {name: health, containerPort: 8080}
        - {name: metrics, containerPort: 9090}
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 3
          timeoutSeconds: 3
        resources:
          requests: {cpu: 20m, memory: 32Mi}
          limits: {memory: 256Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        terminationMessagePolicy: FallbackToLogsOnError
