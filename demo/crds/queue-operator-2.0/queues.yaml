# The next release. It moves spec.tls to spec.listener.tls, and drops maxMessageBytes, allowedClients and v1beta1.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.messaging.example.com
  labels:
    app.kubernetes.io/name: queue-operator
    app.kubernetes.io/version: 2.0.0
spec:
  group: messaging.example.com
  scope: Namespaced
  names: {kind: Queue, plural: queues}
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
                listener:
                  type: object
                  properties:
                    port: {type: integer, minimum: 1, maximum: 65535}
                    tls:
                      description: Encrypts connections. Without it, clients connect in plain text.
                      type: object
                      required: [secretName]
                      properties:
                        secretName: {type: string}
                        minVersion: {type: string, enum: [TLSv1.2, TLSv1.3]}
                compression: {type: string, enum: [none, gzip, zstd]}
