apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  namespace: shop
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 200Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: uploads
  namespace: shop
spec:
  selector:
    matchLabels: {app: uploads}
  template:
    metadata:
      labels: {app: uploads}
    spec:
      containers:
        - name: uploads
          image: registry.example.com/uploads:2.3.0
          volumeMounts:
            - {name: files, mountPath: /srv/uploads}
      volumes:
        - name: files
          persistentVolumeClaim:
            claimName: data
