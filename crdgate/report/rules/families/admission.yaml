- id: admission.unknown-field
  severity: error
  summary: The CRD has no such field, so the value never takes effect.
  why: >-
    The API server removes every field that the CRD's schema does not list. A client that asks for strict
    validation, as kubectl does, gets a refusal, and so does a server-side apply. Any other gets at most a warning: the object is stored
    without the field, and the operator never sees it.

    The usual causes are a misspelt name, a wrong indent, and a field from another release of the operator.
  fix: >-
    Use the name or the place that the finding suggests. If the field is from a newer release, upgrade the CRD
    first.
  bad: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: sessions
    spec:
      replcas: 3
  good: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: sessions
    spec:
      replicas: 3

- id: admission.schema
  severity: error
  summary: A value breaks the CRD's schema, so the server refuses the object.
  why: >-
    After it has dropped unknown fields and filled in defaults, the API server tests the object against the
    schema: types, required fields, enums, bounds, patterns, formats, and unique keys in lists. One fault
    refuses the whole object.

    Kubernetes reads YAML 1.1. Without quotes, `7.2` is a number, and `yes`, `no`, `on` and `off` are
    booleans.
  fix: >-
    Change the value to one that the schema allows. Put quotes around text that looks like a number or a
    boolean.
  bad: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: sessions
    spec:
      replicas: 0
      version: 7.2
  good: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: sessions
    spec:
      replicas: 1
      version: "7.2"

- id: admission.metadata
  severity: error
  summary: The server refuses the object's name, labels or other metadata.
  why: >-
    The same rules hold for every custom resource, whatever its CRD says. A name has up to 253 lowercase
    letters, digits, dashes and dots. A namespace has up to 63, and no dots. A label's value is a string of up
    to 63 characters. Annotations are strings, and at most 256 KiB together.
  fix: >-
    Correct the name or the key. Quote label and annotation values, and move long or free text from a label to
    an annotation.
  bad: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: User_Sessions
    spec:
      replicas: 3
  good: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: user-sessions
    spec:
      replicas: 3

- id: admission.version-unserved
  severity: error
  summary: The cluster does not serve this version of the kind.
  why: >-
    The CRD does not list this version, or lists it with `served: false`. The version has no endpoint, so
    applying the object fails with "no matches for kind".
  fix: >-
    Change `apiVersion` to a served version. Fields can differ between versions, so check again afterwards.
  bad: |
    apiVersion: example.com/v1alpha1
    kind: Cache
    metadata:
      name: sessions
    spec:
      replicas: 3
  good: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: sessions
    spec:
      replicas: 3

- id: admission.version-deprecated
  severity: warning
  summary: The CRD marks this version as deprecated.
  why: >-
    The server accepts the object, and sends a warning that few people see when a controller does the
    applying. A later release of the operator may stop serving the version.
  fix: >-
    Move to the version that replaces it before you next upgrade the operator.
  bad: |
    apiVersion: example.com/v1beta1
    kind: Cache
    metadata:
      name: sessions
    spec:
      replicas: 3
  good: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: sessions
    spec:
      replicas: 3

- id: admission.unknown-kind
  severity: error
  summary: The API group is known, but it has no such kind.
  why: >-
    crdgate has CRDs for this group, and none defines this kind. A cluster with those CRDs cannot apply the
    object. Kinds are case-sensitive.
  fix: >-
    Correct `kind` or the group in `apiVersion`. If the cluster does have this kind, pass its CRD with
    `--crds`.
  bad: |
    apiVersion: example.com/v1
    kind: Cahce
    metadata:
      name: sessions
    spec:
      replicas: 3
  good: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: sessions
    spec:
      replicas: 3

- id: admission.cel
  severity: error
  summary: The object breaks a validation rule of its CRD.
  why: >-
    A CRD can hold CEL rules under `x-kubernetes-validations`, which relate fields to each other or to their
    stored values. The server refuses an object for which a rule is false or cannot be evaluated. A rule that
    reads `oldSelf` runs on updates, so it needs `--base` or `--old`.
  fix: >-
    Change the object as the rule's message says. If a field may not change, the object has to be deleted and
    created again.
  bad: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: pools.example.com
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Pool, plural: pools}
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              properties:
                spec:
                  type: object
                  properties: {min: {type: integer}, max: {type: integer}}
                  x-kubernetes-validations:
                    - {rule: self.min <= self.max, message: min may not be above max}
    ---
    apiVersion: example.com/v1
    kind: Pool
    metadata: {name: web}
    spec: {min: 5, max: 3}
  good: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: pools.example.com
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Pool, plural: pools}
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              properties:
                spec:
                  type: object
                  properties: {min: {type: integer}, max: {type: integer}}
                  x-kubernetes-validations:
                    - {rule: self.min <= self.max, message: min may not be above max}
    ---
    apiVersion: example.com/v1
    kind: Pool
    metadata: {name: web}
    spec: {min: 3, max: 5}

- id: admission.builtin
  severity: error
  summary: The object breaks a rule of its built-in kind.
  why: >-
    The server holds rules for built-in kinds that no schema shows: a selector must match its template, a
    mount needs its volume, and some fields can never change.
  fix: >-
    Change the field that the finding names. If it is immutable, the object has to be deleted and created again.
  bad: |
    apiVersion: v1
    kind: Service
    metadata: {name: web}
    spec:
      ports: [{port: 80}, {port: 443}]
  good: |
    apiVersion: v1
    kind: Service
    metadata: {name: web}
    spec:
      ports: [{name: http, port: 80}, {name: https, port: 443}]
