apiVersion: cache.example.com/v1
kind: Cache
metadata:
  name: sessions
  namespace: identity
spec:
  memory: 1Gi
  shards: 3
