apiVersion: v2
name: crdgate
description: Checks each push and pull request against what your Kubernetes clusters will really do with it.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
