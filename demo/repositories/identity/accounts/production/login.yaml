apiVersion: apps/v1
kind: Deployment
metadata:
  name: login
  namespace: identity
spec:
  replicas: 2
  selector:
    matchLabels: {app: login}
  template:
    metadata:
      labels: {app: login}
    spec:
      containers:
        - name: login
          image: registry.example.com/identity/login:7.2.0
