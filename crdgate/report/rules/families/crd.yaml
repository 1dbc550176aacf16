- id: crd.invalid
  severity: error
  summary: The API server would refuse this CRD.
  why: >-
    A part of the CRD is missing or malformed, its schema is not structural, a default does not fit, a rule
    does not compile or could cost too much, or an update changes what may not change. The cluster keeps the
    CRD that it had, or gets none. The same goes for a Crossplane XRD and the CRDs that are made of it.
  fix: >-
    Correct the part that the finding names. If a tool generates the CRD, correct its source and generate it
    again.
  bad: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: queues.example.com
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Queue, plural: queues}
  good: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: queues.example.com
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Queue, plural: queues}
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            openAPIV3Schema: {type: object}

- id: crd.schema-ignored
  severity: error
  summary: The API server would take this CRD, and ignore a schema in it.
  why: >-
    An old server drops the parts of a v1beta1 CRD that it does not know. Schemas for each version are
    unknown to Kubernetes 1.11 and 1.12, and 1.13 and 1.14 drop them unless a feature gate is on. Nothing is
    validated then, so a wrong value is stored and the operator meets it. crdgate still checks objects against
    the ignored schema.
  fix: >-
    Give one schema for all versions in `spec.validation`, or upgrade the cluster to the release that the
    finding names. From 1.15, a CRD may have `spec.validation` or schemas for each version, but not both.

- id: crd.versions-differ
  severity: warning
  summary: The served versions of this CRD differ, and nothing converts between them.
  why: >-
    Without a conversion webhook the server only changes `apiVersion`. A field that the storage version lacks
    is lost on every write, and one that another version lacks is lost when a client updates the object in
    that version. The finding names those fields.
  fix: >-
    Add a conversion webhook, make the schemas the same, or serve one version only. If the CRD is not yours,
    write your objects in its storage version.
