- id: crdgate
  name: crdgate
  description: Says what a Kubernetes cluster will do with the manifests in this repository.
  entry: crdgate check
  language: python
  # The whole repository, on every commit: a changed or deleted CRD can break files that the commit never touched.
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: "3.2.0"
