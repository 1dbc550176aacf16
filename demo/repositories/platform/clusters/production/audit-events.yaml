apiVersion: messaging.example.com/v1
kind: Queue
metadata:
  name: audit-events
  namespace: platform
spec:
  replicas: 5
  retentionHours: 168
  tls:
    secretName: audit-events-tls
  allowedClients: [audit-forwarder]
