apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
- role: control-plane
  # The patch below is in the form that kind uses for this version.
  image: kindest/node:v1.34.3
  extraMounts:
  - {hostPath: "@POLICY@", containerPath: /etc/audit-policy.yaml, readOnly: true}
  kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    apiServer:
      extraArgs:
        audit-policy-file: /etc/audit-policy.yaml
        audit-log-path: /var/log/audit/audit.log
        audit-log-maxsize: "10000"
      extraVolumes:
      - {name: audit-policy, hostPath: /etc/audit-policy.yaml, mountPath: /etc/audit-policy.yaml, readOnly: true}
      - {name: audit-log, hostPath: /var/log/audit, mountPath: /var/log/audit, pathType: DirectoryOrCreate}
