apiVersion: messaging.example.com/v1
kind: Queue
metadata:
  name: order-events
  namespace: shop
spec:
  replicas: 1
  tls:
    secretName: order-events-tls
  compression: zstd
---
apiVersion: messaging.example.com/v1beta1
kind: Queue
metadata:
  name: returns
  namespace: shop
spec:
  replicas: 1
