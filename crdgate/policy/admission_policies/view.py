"""An object as a policy sees it: defaulted, and with a Doubt for each value that only the cluster knows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from crdgate.core.fields import items, mapping, text
from crdgate.core.findings import FieldPath, format_path
from crdgate.policy.admission_policies.defaults import DEFAULTS, SERVER_SET
from crdgate.policy.admission_policies.doubt import Doubt, Doubts, Partial, peek, replaced
from crdgate.policy.admission_policies.go_json import through_go
from crdgate.policy.subject import Subject
from crdgate.schemas.crd import Crd
from crdgate.schemas.model import Schema

NO_NAMESPACE = Doubt("its namespace, which is only set at apply time", "Set the namespace in the repository.")
_JOB_LABELS = ("controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name")
_BOOKKEEPING = {
    name: Doubt(f"metadata.{name}, which the server sets")
    for name in ("uid", "creationTimestamp", "generation", "resourceVersion", "managedFields")
}


def view(subject: Subject, value: dict[str, Any], crd: Crd | None, met: Doubts, is_new: bool = False) -> Any:
    """`value` is the subject's object, or its old one. `is_new` says that it is being created."""
    manifest, is_builtin = subject.manifest, crd is None and subject.schema is not None
    if is_builtin and subject.schema:
        value = through_go(value, subject.schema)
        # An object too broken to be defaulted is refused by admission.
        with suppress(KeyError):
            if apply_defaults := DEFAULTS.get((manifest.api_version, manifest.kind)):
                apply_defaults(value)
    seen: Any = {**value, "metadata": Partial(_metadata(subject, value), met)}
    version = crd.versions.get(manifest.version) if crd else None
    if version and version.has_status and is_new:
        seen.pop("status", None)
    elif (version and version.has_status) or (is_builtin and "status" in value):
        seen = replaced(seen, ("status",), Doubt("status, which the cluster sets"), met)
    for path in _server_set(manifest.kind, value) if is_builtin else ():
        if peek(value, *path) is None:
            seen = replaced(seen, path, Doubt(f"{format_path(path)}, which the server may set"), met)
    for path in manifest.unknown:
        doubt = Doubt(f"{format_path(path)} of a {manifest.kind}, which is only set at apply time")
        is_plain = is_builtin and path[:1] == ("stringData",)
        if path and path != ("metadata", "namespace"):
            seen = replaced(seen, ("data", *path[1:]) if is_plain else path, doubt, met)
    return seen


def _metadata(subject: Subject, value: dict[str, Any]) -> dict[str, Any]:
    metadata = {name: item for name, item in mapping(value, "metadata").items() if item} | _BOOKKEEPING
    metadata.setdefault("name", Doubt("its name, which the server makes up"))
    metadata.pop("namespace", None)
    if subject.namespaced:
        metadata["namespace"] = subject.namespace or NO_NAMESPACE
    return metadata


def _server_set(kind: str, value: dict[str, Any]) -> Iterator[FieldPath]:
    yield from (tuple(path.split(".")) for path in SERVER_SET.get(kind, ()))
    if kind == "Job":
        for holder in (("metadata", "labels"), ("spec", "template", "metadata", "labels")):
            yield from ((*holder, label) for label in _JOB_LABELS)
    if kind == "Service" and text(value, "spec", "type") in ("NodePort", "LoadBalancer"):
        yield from (("spec", "ports", index, "nodePort") for index in range(len(items(value, "spec", "ports"))))


def may_be_defaulted(subject: Subject, crd: Crd | None, key: str) -> bool:
    """Whether the server may have a field of this name where crdgate has none."""
    if subject.schema is None:
        return key not in ("labels", "annotations")
    if crd:
        return False
    is_covered = (subject.manifest.api_version, subject.manifest.kind) in DEFAULTS
    return any(
        path[:1] != ("metadata",) and (not is_covered or "volumes" in path[:-2])
        for path in _lacking(subject.object, subject.schema, key, ())
    )


def _lacking(value: Any, schema: Schema | None, key: str, path: FieldPath) -> Iterator[FieldPath]:
    """The paths of the structs that could have `key`, and do not."""
    if schema and type(value) in (dict, list):
        if key in schema.properties.declared and type(value) is dict and not value.get(key):
            yield path
        for step, item in value.items() if type(value) is dict else enumerate(value):
            yield from _lacking(item, schema.child(step), key, (*path, step))
