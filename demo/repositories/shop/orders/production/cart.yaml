apiVersion: cache.example.com/v1
kind: Cache
metadata:
  name: cart
  namespace: shop
spec:
  memory: 8Gi
  shards: 4
  evictionPolicy: Never
