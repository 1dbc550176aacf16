apiVersion: cache.example.com/v1
kind: Cache
metadata:
  name: results
  namespace: search
spec:
  memory: 4Gi
  evictionPolicy: LeastFrequent
