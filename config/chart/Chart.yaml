apiVersion: v2
name: federation
description: Keeps objects that are declared on one Kubernetes cluster present and correct on many others.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
