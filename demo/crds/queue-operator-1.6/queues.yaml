# The release in staging. It adds spec.compression.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.messaging.example.com
  labels:
    app.kubernetes.io/name: queue-operator
    app.kubernetes.io/version: 1.6.0
spec:
  group: messaging.example.com
  scope: Namespaced
  names: {kind: Queue, plural: queues}
  versions:
    - name: v1
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                replicas:
                  type: integer
                  minimum: 1
                  default: 3
                  x-kubernetes-validations:
                    - {rule: self % 2 == 1, message: a quorum needs an odd number of brokers}
                retentionHours: {type: integer, minimum: 1, default: 24}
                deadLetter:
                  description: Where a message goes after its last attempt. Without it, the message is deleted.
                  type: object
                  required: [queue]
                  properties:
                    queue: {type: string}
                    maxAttempts: {type: integer, minimum: 1, maximum: 20}
                tls:
                  description: Encrypts connections. Without it, clients connect in plain text.
                  type: object
                  required: [secretName]
                  properties:
                    secretName: {type: string}
                    minVersion: {type: string, enum: [TLSv1.2, TLSv1.3]}
                maxMessageBytes: {type: integer, minimum: 1024}
                allowedClients:
                  description: The service accounts that may connect. Without it, all may.
                  type: array
                  items: {type: string}
                compression: {type: string, enum: [none, gzip, zstd]}
    - name: v1beta1
      served: true
      storage: false
      deprecated: true
      deprecationWarning: messaging.example.com/v1beta1 is deprecated; use v1
      schema: *schema
