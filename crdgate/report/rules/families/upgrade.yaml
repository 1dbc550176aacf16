- id: upgrade.field-pruned
  severity: error
  summary: The new CRD drops a field that this object sets.
  why: >-
    The API server prunes an object each time that it reads it from storage. So the field is gone as soon as the
    new CRD is applied, with no error and no event, and the operator acts as if it had never been set. If `spec.tls`
    has moved, the database restarts without TLS. A field that only the old CRD's default put there is lost too;
    that is only a warning.
  fix: >-
    If the finding says where the field moved, `crdgate upgrade --fix` moves it in your sources. Otherwise see the
    operator's release notes for what replaces it. Then roll out in the order that the finding gives.

- id: upgrade.now-invalid
  severity: error
  summary: The old CRD accepts this manifest, and the new one refuses it.
  why: >-
    A type, bound, enum, pattern, required field or validation rule has changed. Ratcheting often lets the stored
    object live on, so the refusal comes later: when the field is edited, or the object is created again in a
    restore or a new cluster.
  fix: >-
    Change the value so that the new CRD accepts it, before the upgrade if the old CRD accepts that value too.

- id: upgrade.stored-invalid
  severity: error
  summary: The manifest is fine, but the new CRD would refuse the stored object.
  why: >-
    The API server wrote the old CRD's defaults into the stored object, though no file holds them. If the old
    default was `timeout: 30` and the new CRD asks for a string, the operator may fail to read the object, and a
    restore from a backup is refused.
  fix: >-
    Set the field in the manifest, in its new form, so that applying the manifest replaces the old default.

- id: upgrade.version-unserved
  severity: error
  summary: The new CRD no longer serves the API version of this object.
  why: >-
    The API server answers "not found" to a manifest in that version, so it can be neither applied nor changed.
  fix: >-
    Move the manifest to a version that both CRDs serve, then upgrade.

- id: upgrade.kind-removed
  severity: error
  summary: The CRD of this object is removed.
  why: >-
    Deleting a CRD deletes every object of its kind, in every namespace. A CRD that only moves to another source
    is not reported.
  fix: >-
    Keep the CRD, or remove its objects first. If something else installs it now, name that source under `crds` in
    `.crdgate.yaml`.

- id: upgrade.default-changed
  severity: warning
  summary: This object leaves a field unset, and the new CRD changes its default.
  why: >-
    The stored object keeps the old default, while the same manifest gets the new one in a restore or a new
    cluster. Where the old CRD had no default, the new one shows in the stored object at once.
  fix: >-
    Set the field to the value that you want.

- id: upgrade.ordering
  severity: warning
  summary: The commit is right, but the order of its rollout matters.
  why: >-
    One commit may change a CRD and its objects together, but a cluster takes them one after the other. With the
    CRD first, the old field is dropped before the new one is set. With the manifest first, a CRD that lacks the
    new field drops that. In between, the operator acts on an object that has neither.
  fix: >-
    If the old CRD knows both fields, apply the manifests first and upgrade afterwards. Otherwise pause the
    operator, apply the CRD, apply the manifests, then resume it.

- id: upgrade.schema-changed
  severity: warning
  summary: The new CRD has a breaking change that touches no known object.
  why: >-
    A field or version is removed, a type changes, or validation is tighter. None of the objects that crdgate sees
    runs into it, but objects in other repositories, or made by hand, may.
  fix: >-
    Try the upgrade on what the cluster holds: save the output of `kubectl get -o yaml`, and give that file to
    `crdgate upgrade`.
