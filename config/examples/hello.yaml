# A ConfigMap and a Deployment in every member. Apply this file to the host; `federation demo` does so for you.
apiVersion: v1
kind: Namespace
metadata:
  name: hello
---
# Objects in a namespace reach only the members on which the namespace itself is placed.
apiVersion: types.kubefed.io/v1beta1
kind: FederatedNamespace
metadata:
  name: hello
  namespace: hello
spec:
  placement:
    clusterSelector: {}
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedConfigMap
metadata:
  name: hello
  namespace: hello
spec:
  placement:
    clusterSelector: {}
  template:
    data:
      greeting: Hello from the host
  overrides:
  - clusterName: member3
    clusterOverrides:
    - path: /data/greeting
      value: Hello, member3
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedDeployment
metadata:
  name: hello
  namespace: hello
spec:
  placement:
    clusterSelector: {}
  template:
    spec:
      replicas: 1
      selector:
        matchLabels: {app: hello}
      template:
        metadata:
          labels: {app: hello}
        spec:
          containers:
          - name: web
            image: nginx:1.29
            envFrom:
            - configMapRef: {name: hello}
  overrides:
  - clusterSelector:
      matchLabels: {env: prod}
    clusterOverrides:
    - path: /spec/replicas
      value: 3
