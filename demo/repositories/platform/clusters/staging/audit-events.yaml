apiVersion: messaging.example.com/v1
kind: Queue
metadata:
  name: audit-events
  namespace: platform
spec:
  replicas: 1
  tls:
    secretName: audit-events-tls
