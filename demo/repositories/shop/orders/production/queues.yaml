apiVersion: messaging.example.com/v1
kind: Queue
metadata:
  name: order-events
  namespace: shop
spec:
  replicas: 3
  tls:
    secretName: order-events-tls
  deadLetter:
    queue: order-events-failed
    maxAttempts: 5
  maxMessageBytes: 262144
---
apiVersion: messaging.example.com/v1
kind: Queue
metadata:
  name: label-printers
  namespace: shop
spec:
  replicas: 3
  retentionHours: 4
---
apiVersion: messaging.example.com/v1
kind: Queue
metadata:
  name: recommendations
  namespace: shop
spec:
  replicas: 1
  tls:
    secretName: recommendations-tls
