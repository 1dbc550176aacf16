"""The admission request that applying one object would make, with the object as a policy sees it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

from crdgate.admission.decode import Decoder
from crdgate.core.fields import items, mapping, text
from crdgate.core.findings import FieldPath, format_path
from crdgate.core.syntax.quantity import parse_quantity
from crdgate.policy.admission_policies.defaults import ADDITIONS, SERVER_SET, complete
from crdgate.policy.admission_policies.unknown import PartialObject, Unknown, UnknownLog, peek, replaced
from crdgate.policy.subject import Subject, TargetContext
from crdgate.schemas.crd import Crd
from crdgate.schemas.model import Schema

# The schemas do not tell a pointer, which keeps false and 0, from a plain field, which omits them. These are plain.
_OMITS_ZERO = frozenset(
    "hostNetwork hostPID hostIPC readOnly stdin stdinOnce tty paused publishNotReadyAddresses unschedulable "
    "hostPort nodePort healthCheckNodePort targetPort minReadySeconds initialDelaySeconds timeoutSeconds "
    "periodSeconds successThreshold failureThreshold".split()
)
_KEEPS_EMPTY = frozenset(("storageClassName", "volumeAttributesClassName", "runtimeClassName", "apiGroup"))
_DECIMAL_SUFFIXES = dict(zip(range(-9, 19, 3), ("n", "u", "m", "", "k", "M", "G", "T", "P", "E"), strict=True))
_BINARY_SUFFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_MAX_DIGITS = 40
_NO_NAMESPACE = Unknown("its namespace, which is only set at apply time", "Set the namespace in the repository.")
_JOB_LABELS = ("controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name")
_SERVER_METADATA = {
    name: Unknown(f"metadata.{name}, which the server sets")
    for name in ("uid", "creationTimestamp", "generation", "resourceVersion", "managedFields")
}
_LIVE = {
    name: Unknown(f"request.{name}, which only the live request has") for name in ("userInfo", "dryRun", "options")
}
_AUTHORIZER = Unknown("the authorizer, which only the live request has")


class AdmissionRequest:
    def __init__(self, subject: Subject, context: TargetContext, log: UnknownLog) -> None:
        manifest = subject.manifest
        self.subject, self.log, self._context = subject, log, context
        self.group, self.version, self.kind = manifest.group, manifest.version, manifest.kind
        self.operation = "CREATE" if subject.old is None else "UPDATE"
        self.is_namespace = (self.group, self.kind) == ("", "Namespace")
        self.crd = context.server.catalog.crd(self.group, self.kind)

    @cached_property
    def object(self) -> Any:
        return policy_view(self.subject, self.subject.object, self.crd, self.log, is_new=self.subject.old is None)

    @cached_property
    def old(self) -> Any:
        return None if self.subject.old is None else policy_view(self.subject, self.subject.old, self.crd, self.log)

    @property
    def name(self) -> Any:
        return peek(self.object, "metadata", "name")

    @property
    def namespace(self) -> Any:
        """A name, an Unknown, or None. A request for a Namespace is made in that namespace."""
        if self.is_namespace:
            return self.name
        return (self.subject.namespace or _NO_NAMESPACE) if self.subject.namespaced else None

    @cached_property
    def other_versions(self) -> list[str]:
        if self.crd:
            versions = list(self.crd.versions)
        else:
            builtins = self._context.server.builtins
            served = [api_version.rpartition("/")[2] for api_version in builtins.versions_of(self.group, self.kind)]
            kinds = {version: builtins.find(self.group, version, self.kind) for version in served}
            versions = [version for version, kind in kinds.items() if kind and not kind.off_by_default]
        return [version for version in versions if version != self.version]

    def inputs(self, version: str) -> dict[str, Any]:
        """CEL's variables, for a policy that matched the object as `version`."""
        plural = self.subject.plural or Unknown("the name of a resource whose CRD is not known")
        resource = {"group": self.group, "version": self.version, "resource": plural}
        fields = {
            "kind": {"group": self.group, "version": version, "kind": self.kind},
            "requestKind": {"group": self.group, "version": self.version, "kind": self.kind},
            "resource": PartialObject(resource | {"version": version}, self.log),
            "requestResource": PartialObject(resource, self.log),
            "operation": self.operation,
            "name": self.name,
            **({"namespace": self.namespace} if self.namespace else {}),
            **_LIVE,
        }
        return {
            "object": self._converted(self.object, version),
            "oldObject": None if self.old is None else self._converted(self.old, version),
            "request": PartialObject(fields, self.log),
            "authorizer": _AUTHORIZER,
        }

    def _converted(self, value: Any, version: str) -> Any:
        api_version = f"{self.group}/{version}".removeprefix("/")
        if peek(value, "apiVersion") == api_version:
            return value
        if self.crd and not self.crd.converts_by_webhook:
            return replaced(value, ("apiVersion",), api_version, self.log)
        fields = {"apiVersion": api_version, "kind": self.kind, "metadata": peek(value, "metadata")}
        rest = Unknown(f"the object as {api_version}, to which only the cluster can convert it")
        return PartialObject(fields, self.log, rest)


def policy_view(subject: Subject, value: dict[str, Any], crd: Crd | None, log: UnknownLog, is_new: bool = False) -> Any:
    """`value`, the subject's object or its old one, as a policy sees it. `is_new` says that it is being created."""
    manifest, is_builtin = subject.manifest, crd is None and subject.schema is not None
    if is_builtin and subject.schema:
        value = _through_go(value, subject.schema)
        # An object too broken to be defaulted is refused by admission.
        with suppress(KeyError):
            complete(value, (manifest.api_version, manifest.kind), subject.schema)
    view: Any = {**value, "metadata": PartialObject(_metadata(subject, value), log)}
    version = crd.versions.get(manifest.version) if crd else None
    if version and version.has_status and is_new:
        view.pop("status", None)
    elif (version and version.has_status) or (is_builtin and "status" in value):
        view = replaced(view, ("status",), Unknown("status, which the cluster sets"), log)
    for path in _server_set(manifest.kind, value) if is_builtin else ():
        if peek(value, *path) is None:
            view = replaced(view, path, Unknown(f"{format_path(path)}, which the server may set"), log)
    for path in manifest.unknown:
        unknown = Unknown(f"{format_path(path)} of a {manifest.kind}, which is only set at apply time")
        is_plain = is_builtin and path[:1] == ("stringData",)
        if path and path != ("metadata", "namespace"):
            view = replaced(view, ("data", *path[1:]) if is_plain else path, unknown, log)
    return view


def may_be_defaulted(subject: Subject, crd: Crd | None, key: str) -> bool:
    """Whether the server may have a field of this name where crdgate has none."""
    if subject.schema is None:
        return key not in ("labels", "annotations")
    if crd:
        return False
    is_covered = (subject.manifest.api_version, subject.manifest.kind) in ADDITIONS
    return any(
        path[:1] != ("metadata",) and (not is_covered or "volumes" in path[:-2])
        for path in _lacking(subject.object, subject.schema, key, ())
    )


def _metadata(subject: Subject, value: dict[str, Any]) -> dict[str, Any]:
    metadata = {name: item for name, item in mapping(value, "metadata").items() if item} | _SERVER_METADATA
    metadata.setdefault("name", Unknown("its name, which the server makes up"))
    metadata.pop("namespace", None)
    if subject.namespaced:
        metadata["namespace"] = subject.namespace or _NO_NAMESPACE
    return metadata


def _server_set(kind: str, value: dict[str, Any]) -> Iterator[FieldPath]:
    yield from (tuple(path.split(".")) for path in SERVER_SET.get(kind, ()))
    if kind == "Job":
        for holder in (("metadata", "labels"), ("spec", "template", "metadata", "labels")):
            yield from ((*holder, label) for label in _JOB_LABELS)
    if kind == "Service" and text(value, "spec", "type") in ("NodePort", "LoadBalancer"):
        yield from (("spec", "ports", index, "nodePort") for index in range(len(items(value, "spec", "ports"))))


def _lacking(value: Any, schema: Schema | None, key: str, path: FieldPath) -> Iterator[FieldPath]:
    """The paths of the structs that could have `key`, and do not."""
    if schema and type(value) in (dict, list):
        if key in schema.properties.declared and type(value) is dict and not value.get(key):
            yield path
        for step, item in value.items() if type(value) is dict else enumerate(value):
            yield from _lacking(item, schema.child(step), key, (*path, step))


def _through_go(value: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """The object after a round trip through its Go type.

    Unknown and omitted fields go, the fields that Go always writes come, and quantities become canonical.
    """
    encoded: dict[str, Any] = _encode(Decoder("", [], []).decode(value, schema, ()), schema)
    return encoded


def _encode(value: Any, schema: Schema) -> Any:
    if schema.raw.get("format") == "quantity":
        return _canonical_quantity(str(value).strip())
    if type(value) is list and schema.items:
        return [_encode(item, schema.items) for item in value]
    if type(value) is not dict or schema.preserves_unknown:
        return value
    if schema.additional:
        return {key: _encode(item, schema.additional) for key, item in value.items()}
    given = {name: item for name, item in value.items() if not _is_omitted(name, item, schema)}
    fields = {name: schema.properties.declared[name]["default"] for name in schema.defaulted} | given
    return {name: _encode(item, child) for name, item in fields.items() if (child := schema.properties[name])}


def _is_omitted(name: str, value: Any, parent: Schema) -> bool:
    if value or (schema := parent.properties[name]) is None:
        return False
    if type(value) is dict:
        return schema.is_map
    if type(value) is str:
        return name not in _KEEPS_EMPTY
    is_csi = "volumeAttributes" in parent.properties.declared and "volumeHandle" not in parent.properties.declared
    return type(value) is list or (name in _OMITS_ZERO and not is_csi)


def _canonical_quantity(text: str) -> str:
    """A quantity as the server writes it: 0.5 is 500m, and 1024Mi is 1Gi."""
    try:
        amount = parse_quantity(text)
    except ValueError:
        return text
    if not amount or abs(amount.adjusted()) > _MAX_DIGITS:
        return text if amount else "0"
    if text.endswith("i") and abs(amount) >= 1024 and amount == int(amount):
        number, step = int(amount), 0
        while number % 1024 == 0 and step < len(_BINARY_SUFFIXES) - 1:
            number, step = number // 1024, step + 1
        return f"{number}{_BINARY_SUFFIXES[step]}"
    number, power = int(amount * Decimal(10**9)), -9
    while number and number % 1000 == 0:
        number, power = number // 1000, power + 3
    if "e" in text.lower()[:-1] or power not in _DECIMAL_SUFFIXES:
        return f"{number}e{power}" if power else str(number)
    return f"{number}{_DECIMAL_SUFFIXES[power]}"
