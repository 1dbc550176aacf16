apiVersion: messaging.example.com/v1
kind: Queue
metadata:
  name: clickstream
  namespace: data
spec:
  replicas: 1
  compression: zstd
