apiVersion: cache.example.com/v1
kind: Cache
metadata:
  name: image-metadata
  namespace: platform
spec:
  memory: 512Mi
