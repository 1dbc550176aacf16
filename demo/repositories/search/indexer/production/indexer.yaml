apiVersion: apps/v1
kind: Deployment
metadata:
  name: indexer
  namespace: search
spec:
  replicas: 2
  selector:
    matchLabels: {app: indexer}
  template:
    metadata:
      labels: {app: indexer}
    spec:
      containers:
        - name: indexer
          image: registry.example.com/search/indexer:0.48.1
---
apiVersion: messaging.example.com/v1
kind: Queue
metadata:
  name: reindex
  namespace: search
spec:
  retentionHours: 12
