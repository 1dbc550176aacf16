targets:
  production:
    paths: [production]
    crds:
      - path: vendor/queue-operator-1.4
      - path: vendor/cache-operator-0.9
