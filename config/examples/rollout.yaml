# A ConfigMap that is released to staging first, and to production after an approval. It fits `federation demo`, whose
# members have the label `env`. See docs/guides/rollouts.md.
#
# The policy comes first, so that the objects are under it from the start.
apiVersion: scheduling.kubefed.io/v1alpha1
kind: RolloutPolicy
metadata:
  name: shop
  namespace: hello
spec:
  selector:
    matchLabels: {app: shop}
  stages:
  - name: canary
    clusterSelector:
      matchLabels: {env: staging}
    soak: 5s
  - name: prod
    clusterSelector: {}
    maxConcurrent: 50%
    approval: true
  progressDeadline: 10m
  onFailure: Rollback
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedConfigMap
metadata:
  name: shop
  namespace: hello
  # The policy selects by the labels of the federated object, and not by those in its template.
  labels: {app: shop}
spec:
  placement:
    clusterSelector: {}
  template:
    data:
      banner: Welcome
