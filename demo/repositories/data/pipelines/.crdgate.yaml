targets:
  production:
    paths: [production]
    crds:
      - path: vendor/queue-operator-1.4
  staging:
    paths: [staging]
    crds:
      - path: vendor/queue-operator-1.6
exemptions:
  - rule: admission.version-deprecated
    name: warehouse-loads
    reason: The loader's client library only knows v1beta1.
    expires: 12_DAYS_AGO
