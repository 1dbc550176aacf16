# An imaginary cache operator.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: caches.cache.example.com
  labels:
    app.kubernetes.io/name: cache-operator
    app.kubernetes.io/version: 0.9.1
spec:
  group: cache.example.com
  scope: Namespaced
  names: {kind: Cache, plural: caches}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                memory: {type: string, pattern: "^[1-9][0-9]*(Mi|Gi)$"}
                shards: {type: integer, minimum: 1, default: 1}
                evictionPolicy: {type: string, enum: [LeastRecent, LeastFrequent, Never], default: LeastRecent}
