"""Decodes and validates an object's metadata: its name, namespace, labels, annotations, owners and finalizers."""

from collections.abc import Iterator
from typing import Any

from crdgate.admission.decode import Decoder
from crdgate.admission.messages import show, wrong_type
from crdgate.admission.outcome import Outcome, Refusal
from crdgate.core.findings import FieldPath
from crdgate.core.syntax import names
from crdgate.schemas.model import RawSchema, Schema

RULE = "admission.metadata"
MAX_ANNOTATION_BYTES = 256 * 1024
_GENERATED_SUFFIX = "x7k2p"  # stands for the five random characters after a generateName

_EMBEDDED_NAME_RULES: dict[str, names.NameRule] = {
    "name": names.path_segment,
    "generateName": lambda prefix: names.path_segment(prefix + "a"),
    "namespace": names.dns_label,
}

_TEXTS = frozenset((str,))
_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}
_TIME, _COUNT = {"type": "string", "format": "date-time"}, {"type": "integer", "format": "int64"}


def _struct(*texts: str, **others: RawSchema) -> RawSchema:
    return {"type": "object", "properties": {**dict.fromkeys(texts, _TEXT), **others}}


OBJECT_META = Schema(
    _struct(
        *("name", "generateName", "namespace", "selfLink", "uid", "resourceVersion"),
        generation=_COUNT,
        creationTimestamp=_TIME,
        deletionTimestamp=_TIME,
        deletionGracePeriodSeconds=_COUNT,
        labels={"type": "object", "additionalProperties": _TEXT},
        annotations={"type": "object", "additionalProperties": _TEXT},
        finalizers={"type": "array", "items": _TEXT},
        ownerReferences={
            "type": "array",
            "items": _struct("apiVersion", "kind", "name", "uid", controller=_FLAG, blockOwnerDeletion=_FLAG),
        },
        managedFields={
            "type": "array",
            "items": _struct(
                "manager", "operation", "apiVersion", "fieldsType", "subresource", time=_TIME, fieldsV1={}
            ),
        },
    )
)


def decode_metadata(resource: dict[str, Any], path: FieldPath, outcome: Outcome) -> None:
    """Replaces a resource's metadata with what the server would keep of it."""
    if (plain := plain_metadata(resource.get("metadata"))) is not None:
        resource["metadata"] = plain
    elif "metadata" in resource:
        decoder = Decoder(RULE, outcome.dropped, outcome.refusals)
        decoded = decoder.decode(resource["metadata"], OBJECT_META, (*path, "metadata")) or {}
        resource["metadata"] = {name: value for name, value in decoded.items() if value}


def plain_metadata(metadata: Any) -> dict[str, Any] | None:
    """Returns a copy of metadata that needs no decoding: only a name, namespace, labels and annotations. Else None."""
    if type(metadata) is not dict:
        return None
    copy = metadata.copy()
    for name, value in metadata.items():
        if type(value) is str:
            if not value or name not in ("name", "namespace"):
                return None
        elif type(value) is dict and name in ("labels", "annotations") and set(map(type, value.values())) == _TEXTS:
            copy[name] = value.copy()
        else:
            return None
    return copy


def check_identity(metadata: dict[str, Any], name_rule: names.NameRule, namespaced: bool) -> Iterator[Refusal]:
    """Checks the name and namespace. Like the server, it fills in a generated name and drops a needless namespace."""
    prefix = metadata.get("generateName")
    if prefix and (fault := name_rule(prefix[:-2] + "a" if len(prefix) > 1 and prefix[-1] == "-" else prefix)):
        yield _bad_name(("metadata", "generateName"), prefix, fault)
    elif name := metadata.get("name"):
        if fault := name_rule(name):
            yield _bad_name(("metadata", "name"), name, fault)
    elif not prefix:
        yield Refusal(("metadata", "name"), "is required", "Give the object a name.", RULE, blocks_rules=True)
    if prefix:
        metadata.setdefault("name", prefix[:58] + _GENERATED_SUFFIX)
    if not namespaced:
        metadata.pop("namespace", None)
    elif (namespace := metadata.get("namespace")) and (fault := names.dns_label(namespace)):
        yield _bad_name(("metadata", "namespace"), namespace, fault)


def check_metadata(metadata: dict[str, Any], path: FieldPath = ("metadata",)) -> Iterator[Refusal]:
    """Checks decoded metadata, except the name and namespace."""
    if labels := metadata.get("labels"):
        yield from _check_labels(labels, (*path, "labels"))
    if annotations := metadata.get("annotations"):
        yield from _check_annotations(annotations, (*path, "annotations"))
    if owners := metadata.get("ownerReferences"):
        yield from _check_owners(owners, (*path, "ownerReferences"))
    if finalizers := metadata.get("finalizers"):
        yield from _check_finalizers(finalizers, (*path, "finalizers"))


def _check_labels(labels: dict[str, str], path: FieldPath) -> Iterator[Refusal]:
    for key, value in labels.items():
        if fault := names.qualified_name(key):
            yield Refusal((*path, key), f"has a key that {fault}", "Rename the label.", RULE)
        if fault := names.label_value(value):
            advice = "Change the value, or keep it in an annotation, which takes any text."
            yield Refusal((*path, key), f"is {show(value)}, but {fault}", advice, RULE)


def check_embedded(resource: dict[str, Any], path: FieldPath) -> Iterator[Refusal]:
    """Checks an embedded resource, which needs an apiVersion and a kind, but no name."""
    for field in ("apiVersion", "kind"):
        at, value = (*path, field), resource.get(field)
        if field not in resource:
            advice = f"Add `{field}` to the embedded object."
            yield Refusal(at, "is required", advice, RULE, blocks_rules=True, missing=True)
        elif type(value) is not str:
            yield Refusal(at, *wrong_type("string", value), RULE, blocks_rules=True)
        elif not value:
            yield Refusal(at, "may not be empty", f"Give the embedded object's {field}.", RULE)
        elif field == "apiVersion" and value.count("/") > 1:
            yield _bad_name(at, value, "must be a version, or a group and a version")
        elif field == "kind" and names.dns_1035_label(value.lower()):
            yield _bad_name(at, value, "must start with a letter and hold only letters, digits and '-'")
    metadata, at = resource.get("metadata") or {}, (*path, "metadata")
    for field, rule in _EMBEDDED_NAME_RULES.items():
        if field in metadata and (fault := rule(metadata[field])):
            yield _bad_name((*at, field), metadata[field], fault)
    if metadata.get("generation", 0) < 0:
        yield Refusal((*at, "generation"), "may not be negative", "Remove it.", RULE)
    yield from check_metadata(metadata, at)


def _bad_name(path: FieldPath, name: str, fault: str) -> Refusal:
    return Refusal(path, f"is {show(name)}, but {fault}", "Change it to fit that rule.", RULE)


def _check_annotations(annotations: dict[str, str], path: FieldPath) -> Iterator[Refusal]:
    for key in annotations:
        if fault := names.qualified_name(key.lower()):
            yield Refusal((*path, key), f"has a key that {fault}", "Rename the annotation.", RULE)
    size = len("".join((*annotations, *annotations.values())).encode(errors="replace"))
    if size > MAX_ANNOTATION_BYTES:
        complaint = f"may hold at most {MAX_ANNOTATION_BYTES} bytes in all, not {size}"
        yield Refusal(path, complaint, "Move large data into a ConfigMap.", RULE, blocks_rules=True)


def _check_owners(owners: list[dict[str, Any]], path: FieldPath) -> Iterator[Refusal]:
    advice = "Owner references are set by controllers, and need the live owner's uid: remove it from the manifest."
    for index, owner in enumerate(owners):
        group, _, version = owner.get("apiVersion", "").rpartition("/")
        given = {**owner, "apiVersion": "/" not in group and version}
        for field in ("apiVersion", "kind", "name", "uid"):
            if not given.get(field):
                yield Refusal((*path, index, field), "must be set", advice, RULE, field=(*path, field))
        if (group, version, owner.get("kind")) == ("", "v1", "Event"):
            yield Refusal((*path, index), "names an Event, which cannot own objects", advice, RULE)
    if sum(bool(owner.get("controller")) for owner in owners) > 1:
        yield Refusal(path, "may name only one controller", "Set `controller: true` on one owner only.", RULE)


def _check_finalizers(finalizers: list[str], path: FieldPath) -> Iterator[Refusal]:
    for index, finalizer in enumerate(finalizers):
        if fault := names.qualified_name(finalizer):
            yield _bad_name((*path, index), finalizer, fault)
    if "orphan" in finalizers and "foregroundDeletion" in finalizers:
        yield Refusal(path, "may not hold both orphan and foregroundDeletion", "Remove one of them.", RULE)
