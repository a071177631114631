# The manager's Deployment, less what a value or a flag decides. The chart and `federation install` both start from it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kubefed-controller-manager
  labels: {kubefed-control-plane: controller-manager}
spec:
  selector:
    matchLabels: {kubefed-control-plane: controller-manager}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        kubefed-control-plane: controller-manager
        app.kubernetes.io/name: federation
    spec:
      serviceAccountName: kubefed-controller
      automountServiceAccountToken: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 1001
        runAsGroup: 1001
        seccompProfile: {type: RuntimeDefault}
      # Preferences, so that a host with one node runs both replicas. The hash leaves out pods that are being replaced.
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {kubefed-control-plane: controller-manager}
        matchLabelKeys: [pod-template-hash]
      containers:
      - name: controller-manager
        command: [federation, manager]
        env:
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        ports:
        - {name: health, containerPort: 8080}
        - {name: metrics, containerPort: 9090}
        - {name: agents, containerPort: 8444}
        livenessProbe:
          httpGet: {path: /livez, port: health}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 3
          timeoutSeconds: 3
        resources:
          requests: {cpu: 100m, memory: 64Mi}
          limits: {cpu: "1", memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: scratch, mountPath: /tmp}
      volumes:
      # The processor profiler keeps its samples in a file.
      - name: scratch
        emptyDir: {sizeLimit: 64Mi}
