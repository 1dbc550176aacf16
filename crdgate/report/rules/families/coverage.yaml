- id: coverage.no-schema
  severity: warning
  summary: No CRD is known for this kind, so its objects were not checked.
  why: >-
    crdgate found no CRD for the kind among the inputs or in `--crds`. The objects may be right or wrong: they
    are counted as not checked. The warning comes once for each kind.
  fix: >-
    Pass the CRD with `--crds PATH`, or keep it in the repository. To take it from a cluster, save the output
    of `kubectl get crd NAME -o yaml`.
  bad: |
    apiVersion: queues.example.org/v1
    kind: Queue
    metadata:
      name: orders
  good: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: queues.queues.example.org
    spec:
      group: queues.example.org
      scope: Namespaced
      names: {kind: Queue, plural: queues}
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            openAPIV3Schema: {type: object}
    ---
    apiVersion: queues.example.org/v1
    kind: Queue
    metadata:
      name: orders

- id: coverage.nothing-checked
  severity: error
  summary: The run checked no object at all.
  why: >-
    The paths hold no manifests, or none whose schema is known. A pass would say nothing about them, and a
    mistyped path would keep a pipeline green for good. So the run fails.
  fix: >-
    Point crdgate at the folder that holds the manifests, and pass their CRDs with `--crds PATH`. The report
    lists what was left out, and why.

- id: coverage.deployed-unknown
  severity: error
  summary: The commit that the cluster holds cannot be fetched.
  why: >-
    A force push removed it from the default branch, and neither the forge nor the worker's mirror has it any more.
    So the service cannot tell whether this commit changes what is immutable there, or upgrades a CRD. In a pull
    request or on a side branch it only warns.
  fix: >-
    Push the lost commit to any branch, and re-run. Or accept the default branch's tip, once the cluster runs it.

- id: coverage.ambiguous
  severity: warning
  summary: Two inputs define the same thing differently.
  why: >-
    Two definitions, such as two releases of one CRD, disagree, and nothing says which one the cluster has. A
    verdict from the wrong one would mislead, so crdgate does not guess.
  fix: >-
    Remove the outdated copy, or check each cluster's folder in a run of its own. For a CRD, you can also name
    the right one with `--crds PATH`.
  bad: |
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
    ---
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
            openAPIV3Schema: {type: object, required: [spec]}
    ---
    apiVersion: example.com/v1
    kind: Queue
    metadata:
      name: orders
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
    ---
    apiVersion: example.com/v1
    kind: Queue
    metadata:
      name: orders

- id: coverage.lost
  severity: error
  summary: An object that the baseline checked is still deployed, and can no longer be checked.
  why: >-
    It has lost its CRD, or it is now out of sight: behind a remote base, a plugin, a chart that does not render
    without values, a Git LFS pointer, or a file that no longer holds manifests. Taking an object out of the check
    must not be a way to turn it green.
  fix: >-
    Restore what the message names, or let crdgate fetch it. If the objects are meant to go, delete them.

- id: coverage.unchecked-upgrade
  severity: error
  summary: The commit changes the version or address of a chart, base or source that was not fetched.
  why: >-
    One line of a bump can replace CRDs and drop fields from every stored object. crdgate has not seen what this
    one brings, so it cannot pass it. An app that is new, or whose source stays as it is, only gets a warning.
  fix: >-
    Pass `--fetch`, or add the host to the service's `fetch.allowed_hosts`. For a source that crdgate cannot
    fetch, such as a private chart, give it a mirror, or exempt the app by its kind and name.

- id: coverage.unresolved
  severity: warning
  summary: Something that the verdict depends on is out of reach.
  why: >-
    crdgate could not work out one part, such as a rule that calls a function it does not know, what a
    conversion webhook would do, or a Kyverno, Gatekeeper or Kubewarden policy that it cannot run.
    That part is neither right nor wrong; the rest was checked.
  fix: >-
    The finding says what is missing and how to supply it. Where only the cluster can know, there is nothing
    to fix.
