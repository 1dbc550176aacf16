"""List types, list keys and map types."""

from collections.abc import Iterator

from crdgate.admission.crds.faults import invalid
from crdgate.admission.outcome import Refusal
from crdgate.admission.words import listing
from crdgate.core.findings import FieldPath
from crdgate.schemas.model import RawSchema

_LIST_TYPE, _KEYS, _MAP_TYPE = "x-kubernetes-list-type", "x-kubernetes-list-map-keys", "x-kubernetes-map-type"
TOPOLOGY_KEYWORDS = frozenset((_LIST_TYPE, _KEYS, _MAP_TYPE))
_CHOICES = {_LIST_TYPE: ("array", ("atomic", "set", "map")), _MAP_TYPE: ("object", ("atomic", "granular"))}


def check_topology(node: RawSchema, at: FieldPath) -> Iterator[Refusal]:
    for keyword, (kind, choices) in _CHOICES.items():
        if node.get(keyword) is None:
            continue
        if node.get("type") != kind:
            yield invalid((*at, keyword), f"needs `type: {kind}`", "Remove it, or change the type.")
            return
        if node[keyword] not in choices:
            yield invalid((*at, keyword), f"must be {listing(choices)}", "Use one of them.")
    keys, items = node.get(_KEYS) or [], node.get("items")
    if node.get(_LIST_TYPE) != "map":
        if keys:
            yield invalid((*at, _KEYS), f"needs `{_LIST_TYPE}: map`", "Set that, or remove the keys.")
    elif not keys:
        yield invalid((*at, _KEYS), "is required for a list of type map", "Name the fields that tell its items apart.")
    elif items is not None and items.get("type") != "object":
        yield invalid((*at, "items", "type"), "must be object in a list of type map", f"Use `{_LIST_TYPE}: set`.")
    elif items is not None:
        fields = items.get("properties") or {}
        for index, key in enumerate(keys):
            place = (*at, _KEYS, index)
            if key not in fields:
                yield invalid(place, f"names `{key}`, which the items do not declare", "Name one of their fields.")
            elif keys.index(key) < index:
                yield invalid(place, f"repeats `{key}`", "Remove it.")
            elif (fields[key] or {}).get("type") in ("array", "object"):
                yield invalid(place, f"names `{key}`, which is not a scalar", "Name a string, number or boolean.")


def check_set_items(node: RawSchema, at: FieldPath) -> Iterator[Refusal]:
    items = node.get("items") or {}
    if node.get(_LIST_TYPE) == "set":
        for keyword, kind, absent in ((_LIST_TYPE, "array", "atomic"), (_MAP_TYPE, "object", "granular")):
            if items.get("type") == kind and (items.get(keyword) or absent) != "atomic":
                yield invalid((*at, "items", keyword), "must be atomic for the items of a set", "Set it to atomic.")


def check_keys_present(node: RawSchema, at: FieldPath) -> Iterator[Refusal]:
    """Whatever tells items apart may be neither null nor missing."""
    items, list_type = node.get("items") or {}, node.get(_LIST_TYPE)
    if list_type in ("set", "map") and items.get("nullable"):
        yield invalid((*at, "items", "nullable"), f"may not be true in a list of type {list_type}", "Remove it.")
    for key, field in (items.get("properties") or {}).items() if list_type == "map" else ():
        if field and key in (node.get(_KEYS) or ()):
            place = (*at, "items", "properties", key)
            if key not in (items.get("required") or ()) and field.get("default") is None:
                complaint = "is a key of its list, so it must be required or have a default"
                yield invalid(place, complaint, f"Add `{key}` to the items' required fields.")
            if field.get("nullable"):
                yield invalid((*place, "nullable"), "may not be true for a key of a list", "Remove it.")
