# A production database: replicated, encrypted, and with backups kept for a quarter.
apiVersion: db.example.com/v1
kind: Database
metadata:
  name: orders
  namespace: shop
  labels:
    app.kubernetes.io/part-of: checkout
spec:
  version: "17" # quoted, because the CRD asks for a string
  replicas: 3
  storage:
    size: 200Gi
    className: fast-ssd
  tls:
    secretName: orders-tls
    minVersion: TLSv1.3
  backup:
    destination: s3://shop-backups/orders
    retentionDays: 90 # misspell this key, and the cluster quietly keeps 7 days
  users:
    - name: checkout
      access: ReadWrite
    - name: reporting
  parameters:
    max_connections: 300
    shared_buffers: 4GB
