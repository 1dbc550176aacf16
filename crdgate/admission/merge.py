"""What an update leaves in the cluster: the manifest, merged into the stored object as its client would."""

from __future__ import annotations

import json
from enum import Enum
from typing import Any

from crdgate.core.fields import LAST_APPLIED, dig, items, mapping, text
from crdgate.schemas.model import Schema


class Method(Enum):
    SERVER_SIDE = "server-side apply"
    CLIENT_SIDE = "client-side apply"
    HELM = "Helm's client-side patch"  # like kubectl's, but with the last manifest kept in the release
    REPLACE = "replace"
    UNKNOWN = "unknown"  # merged as by kubectl, which keeps the least of what is stored


# A strategic merge patch clears their other fields: Go's `patchStrategy:"retainKeys"`.
_RETAIN_KEYS = ("apps.v1.DeploymentStrategy", "core.v1.Volume", "core.v1.PodResourceClaim")
_GITOPS_MANAGERS = ("kustomize-controller", "helm-controller", "argocd-controller", "flux-operator", "helm", "kubectl")


def last_applied(old: dict[str, Any]) -> dict[str, Any]:
    """The fields that the last apply set: all of a manifest, but of a live object only those that it records."""
    metadata = mapping(old, "metadata")
    try:
        return mapping(json.loads(text(metadata, "annotations", LAST_APPLIED))) if "uid" in metadata else old
    except (ValueError, RecursionError):
        applies = [entry for entry in items(metadata, "managedFields") if text(entry, "operation") == "Apply"]
        ours = (entry for entry in applies if text(entry, "manager") in _GITOPS_MANAGERS)
        fields = mapping(next(ours, None), "fieldsV1")
        return mapping(_owned(old, fields)) if fields else {}


def _owned(value: Any, fields: Any) -> Any:
    """The part of a value that a manager's `fieldsV1` lists."""
    if type(value) is dict and fields:
        return {
            name: _owned(item, mapping(fields, f"f:{name}")) for name, item in value.items() if f"f:{name}" in fields
        }
    if type(value) is not list or not fields:
        return value
    owned = []
    for step in fields:
        try:
            key = json.loads(step[2:])
        except (ValueError, RecursionError):
            continue
        if step.startswith("v:"):
            owned.append(key)
        else:
            alike = (item for item in value if type(item) is dict and mapping(key).items() <= item.items())
            owned += [mapping(key) | _owned(item, mapping(fields, step)) for item in alike]
    return owned


def merge(stored: Any, last: Any, new: Any, schema: Schema | None, method: Method) -> Any:
    """A three-way merge: what `last` set and `new` leaves out is removed, and what only `stored` has stays.

    The result shares parts with the arguments. The items of `new` keep their indexes.
    """
    if method is Method.REPLACE or schema is None or type(stored) not in (dict, list):
        return new
    if method is not Method.SERVER_SIDE:
        return _merge(stored, last, new, schema, method) if type(new) is type(stored) else new
    is_atomic = (schema.list_type if type(stored) is list else schema.raw.get("x-kubernetes-map-type")) == "atomic"
    if is_atomic or not stored or type(new) not in (type(stored), type(None)):
        return new
    # Here a null removes only what the last apply set, and a map that this leaves empty becomes null.
    merged = _merge(stored, last, new or type(stored)(), schema, method)
    return merged if merged or new or type(new) is list else None


def _merge(stored: Any, last: Any, new: Any, schema: Schema, method: Method) -> Any:
    if type(new) is list:
        return _merge_list(stored, items(last), new, schema, method)
    last = mapping(last)
    merged = {name: merge(stored.get(name), last.get(name), new[name], schema.child(name), method) for name in new}
    if method is Method.SERVER_SIDE:  # nobody owns an empty list, so it goes with its last item, or else stays
        last = {name: item for name, item in last.items() if item != [] or not _is_keyed(schema.child(name))}
        emptied = [name for name in new if merged[name] == [] and last.get(name) and _is_keyed(schema.child(name))]
        emptied += [name for name in new if merged[name] == {} and new[name]]  # and so does a map that held no more
    else:  # in a patch, a null deletes, even where it could be stored. Decoding does so for a built-in struct.
        deletes = (schema.is_map or "title" not in schema.raw) and method is not Method.UNKNOWN
        emptied = [name for name in new if new[name] is None and deletes]
    for name in emptied:
        del merged[name]
    if method is not Method.SERVER_SIDE and new and schema.raw.get("title") in _RETAIN_KEYS:
        return merged
    return merged | {name: item for name, item in stored.items() if name not in new and name not in last}


def _is_keyed(schema: Schema | None) -> bool:
    return schema is not None and schema.list_type != "atomic"


def _merge_list(stored: list[Any], last: list[Any], new: list[Any], schema: Schema, method: Method) -> list[Any]:
    # A client patches a custom resource with a JSON merge patch, which replaces every list.
    is_builtin = schema.items is not None and "title" in schema.items.raw
    if schema.list_type != "map" or not (is_builtin or method is Method.SERVER_SIDE):
        return new
    if last and method in (Method.CLIENT_SIDE, Method.HELM):
        new = _without_new_repeats(new, last, schema.list_keys[0])
    before, applied = ({list_key(item, schema): item for item in side} for side in (stored, last))
    keys = [list_key(item, schema) for item in new]
    merged = [
        merge(before.get(key), applied.get(key), item, schema.items, method)
        for key, item in zip(keys, new, strict=True)
    ]
    known = {*keys, *applied}
    return merged + [item for key, item in before.items() if key not in known]


def _without_new_repeats(new: list[Any], last: list[Any], name: str) -> list[Any]:
    """A strategic merge patch knows one key only, and merges an added item into the first that has the same."""
    had = [dig(item, name) for item in last]
    kept: list[Any] = []
    for item in new:
        key, keys = dig(item, name), [dig(other, name) for other in kept]
        if key and keys.count(key) >= max(had.count(key), 1):
            kept[keys.index(key)] = kept[keys.index(key)] | item
        else:
            kept.append(item)
    return kept


def list_key(item: Any, schema: Schema) -> str:
    """What identifies an item of a set or a map list. A key that is left out has its default."""
    if not schema.list_keys:
        return repr(item)
    fields, declared = mapping(item), schema.items.properties.declared if schema.items else {}
    return repr([fields.get(name) or mapping(declared, name).get("default") or None for name in schema.list_keys])
