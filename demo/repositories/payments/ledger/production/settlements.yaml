apiVersion: messaging.example.com/v1
kind: Queue
metadata:
  name: settlements
  namespace: payments
spec:
  replicas: 5
  tls:
    secretName: settlements-tls
    minVersion: TLSv1.3
  allowedClients: [ledger, reconciler]
  deadLetter:
    queue: settlements-failed
    maxAttempts: 5
