# The API of an imaginary database operator. Nothing runs behind it; the CRD is all that crdgate needs.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: databases.db.example.com
  labels:
    app.kubernetes.io/version: 1.0.0
spec:
  group: db.example.com
  scope: Namespaced
  names:
    kind: Database
    listKind: DatabaseList
    plural: databases
    singular: database
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A PostgreSQL cluster with one primary and any number of standbys.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [version, storage]
              properties:
                version:
                  description: The major version of PostgreSQL.
                  type: string
                  enum: ["15", "16", "17"]
                replicas:
                  description: How many instances run, the primary included.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 9
                  default: 1
                storage:
                  type: object
                  required: [size]
                  properties:
                    size:
                      description: The size of each instance's volume, such as 20Gi.
                      type: string
                      pattern: ^[1-9][0-9]*(Mi|Gi|Ti)$
                    className:
                      type: string
                      default: standard
                # Optional, like backup: if the cluster drops it, the object is still valid, and nothing complains.
                tls:
                  description: Encrypts connections. Without it, clients connect in plain text.
                  type: object
                  required: [secretName]
                  properties:
                    secretName:
                      description: The Secret that holds tls.crt and tls.key.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    minVersion:
                      type: string
                      enum: [TLSv1.2, TLSv1.3]
                      default: TLSv1.2
                backup:
                  description: Takes regular backups. Without it, none are taken.
                  type: object
                  required: [destination]
                  properties:
                    destination:
                      type: string
                      pattern: ^(s3|gs)://[a-z0-9][-a-z0-9.]+(/.*)?$
                    schedule:
                      description: When to start, as five cron fields in UTC.
                      type: string
                      pattern: ^\S+( \S+){4}$
                      default: 0 3 * * *
                    retentionDays:
                      description: Older backups are deleted.
                      type: integer
                      minimum: 1
                      default: 7
                users:
                  type: array
                  maxItems: 64
                  # A keyed list: the server refuses two users with one name.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z_][a-z0-9_]*$
                      access:
                        type: string
                        enum: [ReadOnly, ReadWrite, Owner]
                        default: ReadOnly
                parameters:
                  description: Lines for postgresql.conf.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
            status:
              type: object
              properties:
                phase:
                  type: string
                  enum: [Creating, Ready, Degraded]
                readyReplicas:
                  type: integer
                lastBackupTime:
                  type: string
                  format: date-time
