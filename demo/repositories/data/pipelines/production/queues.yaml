apiVersion: messaging.example.com/v1beta1
kind: Queue
metadata:
  name: clickstream
  namespace: data
spec:
  replicas: 7
  retentionHours: 72
  maxMessageBytes: 1048576
---
apiVersion: messaging.example.com/v1beta1
kind: Queue
metadata:
  name: warehouse-loads
  namespace: data
spec:
  retentionHours: 48
---
apiVersion: messaging.example.com/v1beta1
kind: Queue
metadata:
  name: partner-feeds
  namespace: data
spec:
  tls:
    secretName: partner-feeds-tls
