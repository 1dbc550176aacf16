targets:
  production:
    paths: [manifests]
    crds:
      - path: crds/1.0
