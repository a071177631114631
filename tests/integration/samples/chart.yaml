---
# Source: shop/templates/disabled.yaml
---
apiVersion: v1
kind: Secret
metadata:
  name: login
  annotations:
    team: shop
    meta.helm.sh/release-name: shop
    kubectl.kubernetes.io/last-applied-configuration: '{"stringData":{"password":"hunter2"}}'
---
apiVersion: v1
kind: Service
metadata: {name: peers, namespace: other}
spec: {clusterIP: None}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: NodePort, ports: [{port: 80, nodePort: 30080}]}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: shop, namespace: stray}
---
apiVersion: v1
kind: Namespace
metadata: {name: other}
---
apiVersion: v1
kind: Pod
metadata: {name: probe, annotations: {helm.sh/hook: test-success}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "1"}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: drop-tables, annotations: {helm.sh/hook: pre-delete}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {argocd.argoproj.io/hook: PostDelete}}
---
# A subchart repeats this one.
apiVersion: v1
kind: Namespace
metadata: {name: other}
---
apiVersion: batch/v1
kind: Job
metadata: {generateName: alert-, annotations: {argocd.argoproj.io/hook: SyncFail}}
