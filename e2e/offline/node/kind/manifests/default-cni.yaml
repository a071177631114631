# kind creates the objects in this file, and fails if there are none. The pod network is set up in /etc/cni/net.d.
apiVersion: v1
kind: ConfigMap
metadata: {name: default-cni, namespace: kube-system}
