targets:
  production:
    paths: [production]
    crds:
      - path: vendor/queue-operator-1.4
      - path: vendor/cache-operator-0.9
  staging:
    paths: [staging]
    crds:
      - path: vendor/queue-operator-1.6
policies: [policies]
exemptions:
  - rule: policy.shop.tls-required
    name: label-printers
    reason: The warehouse's printers get TLS with their next firmware.
    expires: IN_5_DAYS
  - rule: policy.shop.three-brokers
    name: recommendations
    reason: It can be rebuilt from order-events, and is retired next quarter.
    expires: IN_120_DAYS
