apiVersion: flow.example.org/v1alpha1
kind: Pipeline
metadata:
  name: revenue-report
  namespace: data
spec:
  schedule: "0 2 * * *"
  steps: [extract, reconcile, publish]
---
apiVersion: flow.example.org/v1alpha1
kind: Pipeline
metadata:
  name: sessionize
  namespace: data
spec:
  schedule: "15 * * * *"
  steps: [extract, group, load]
