apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
- role: control-plane
  extraMounts:
  - {hostPath: "@POLICY@", containerPath: /etc/audit-policy.yaml, readOnly: true}
  # The patch is in the form of kubeadm's v1beta3, which kind 0.31 uses.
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
    # There is one of each, and on a busy machine it would lose its Lease.
    controllerManager:
      extraArgs: {leader-elect: "false"}
    scheduler:
      extraArgs: {leader-elect: "false"}
