targets:
  production:
    paths: [production]
    crds:
      - path: vendor/queue-operator-1.4
      - path: vendor/database-operator-1.0
