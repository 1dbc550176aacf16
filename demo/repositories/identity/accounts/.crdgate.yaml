targets:
  production:
    paths: [production]
    crds:
      - path: vendor/cache-operator-0.9
      - path: vendor/database-operator-1.0
