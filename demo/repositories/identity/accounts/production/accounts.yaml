apiVersion: db.example.com/v1
kind: Database
metadata:
  name: accounts
  namespace: identity
spec:
  version: "17"
  replicas: 3
  storage:
    size: 50Gi
  tls:
    secretName: accounts-tls
    minVersion: TLSv1.2
