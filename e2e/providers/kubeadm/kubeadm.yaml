apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "@ADDRESS@"}
nodeRegistration: {taints: []}
skipPhases: [preflight, addon/kube-proxy]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: "v@VERSION@"
imageRepository: system.invalid
dns: {imageTag: local}
etcd:
  external: {endpoints: ["http://127.0.0.1:2379"]}
# The programs are mounted, so that nodes share one copy and have little to import.
apiServer:
  extraArgs:
  - {name: audit-policy-file, value: /etc/audit-policy.yaml}
  - {name: audit-log-path, value: /var/log/audit/audit.log}
  - {name: audit-log-maxsize, value: "10000"}
  extraVolumes:
  - {name: programs, hostPath: /usr/local/bin, mountPath: /usr/local/bin, readOnly: true}
  - {name: audit-policy, hostPath: /etc/audit-policy.yaml, mountPath: /etc/audit-policy.yaml, readOnly: true}
  - {name: audit-log, hostPath: /var/log/audit, mountPath: /var/log/audit, pathType: DirectoryOrCreate}
# There is one of each, and on a busy machine it would lose its Lease.
controllerManager:
  extraArgs: [{name: leader-elect, value: "false"}]
  extraVolumes: [{name: programs, hostPath: /usr/local/bin, mountPath: /usr/local/bin, readOnly: true}]
scheduler:
  extraArgs: [{name: leader-elect, value: "false"}]
  extraVolumes: [{name: programs, hostPath: /usr/local/bin, mountPath: /usr/local/bin, readOnly: true}]
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failSwapOn: false
# The disk is the machine's, and a deleted image could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}
