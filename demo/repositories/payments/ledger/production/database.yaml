apiVersion: db.example.com/v1
kind: Database
metadata:
  name: ledger
  namespace: payments
spec:
  version: "17"
  replicas: 3
  storage:
    size: 500Gi
  tls:
    secretName: ledger-tls
  backup:
    destination: s3://payments-backups/ledger
    retentionDays: 365
