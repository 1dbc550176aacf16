# The least that the CRD asks for. The cluster fills in one replica and the standard storage class.
apiVersion: db.example.com/v1
kind: Database
metadata:
  name: reviews
  namespace: shop
spec:
  version: "16"
  storage:
    size: 10Gi
