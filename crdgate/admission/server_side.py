"""What the API server refuses only in a server-side apply, whose patch is typed and not pruned."""

from collections.abc import Iterator
from typing import Any

from crdgate.admission.merge import list_key
from crdgate.admission.messages import show
from crdgate.admission.outcome import Refusal
from crdgate.core.fields import dig, items, value_at
from crdgate.core.findings import FieldPath
from crdgate.core.words import listing
from crdgate.schemas.model import Schema

RULE = "apply.refused"
_METADATA_LISTS = {
    "finalizers": Schema({"x-kubernetes-list-type": "set"}),
    "ownerReferences": Schema({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["uid"]}),
}


def check_patch(manifest: dict[str, Any], schema: Schema) -> Iterator[Refusal]:
    """Each item of a set or a map list needs a key of its own, by which the server tracks its owner."""
    if dig(manifest, "metadata", "managedFields"):
        yield Refusal(("metadata", "managedFields"), "may not be set", "Remove `managedFields`.", RULE)
    for name, list_schema in _METADATA_LISTS.items():
        yield from _check_keys(items(manifest, "metadata", name), list_schema, ("metadata", name))
    refusals: list[Refusal] = []
    _check_lists({**manifest, "metadata": None, "status": None}, schema, (), refusals)
    yield from refusals


def _check_lists(value: Any, schema: Schema, path: FieldPath, refusals: list[Refusal]) -> None:
    if type(value) is list and schema.list_type != "atomic":
        refusals += _check_keys(value, schema, path)
    for step, item in value.items() if type(value) is dict else enumerate(value):
        if (type(item) is dict or type(item) is list) and (child := schema.child(step)):
            _check_lists(item, child, (*path, step), refusals)


def _check_keys(entries: list[Any], schema: Schema, path: FieldPath) -> Iterator[Refusal]:
    seen: dict[str, int] = {}
    for index, item in enumerate(entries):
        if item is None:
            yield Refusal((*path, index), "is null", "Remove the empty item.", RULE)
        elif schema.list_keys and type(item) is dict and not _has_a_key(item, schema):
            yield Refusal((*path, index), f"has no {listing(schema.list_keys)}", "Give it one.", RULE)
        elif (first := seen.setdefault(list_key(item, schema), index)) != index:
            keys = listing(schema.list_keys, "and")
            complaint = f"has the same {keys} as item {first}" if keys else f"repeats item {first}: {show(item)}"
            yield Refusal((*path, index), complaint, "Remove or change one of the two.", RULE)


def _has_a_key(item: dict[str, Any], schema: Schema) -> bool:
    declared = schema.items.properties.declared if schema.items else {}
    return not declared or any(name in item or "default" in declared.get(name, ()) for name in schema.list_keys)


def check_nulls(merged: dict[str, Any], manifest: dict[str, Any], schema: Schema, has_status: bool) -> list[Refusal]:
    """The nulls of a custom resource that any other request would have pruned, and that now fail its schema."""
    paths: list[FieldPath] = []
    skipped = ("metadata", "status") if has_status else ("metadata",)
    _find_nulls({name: item for name, item in merged.items() if name not in skipped}, schema, (), paths)
    return [
        Refusal(path, "is null", f"Remove `{path[-1]}`, or give it a value.", RULE, blocks_rules=True)
        if value_at(manifest, path) is None
        else Refusal(path, "loses all that it held, which makes it null", f"Remove `{path[-1]}` itself.", RULE)
        for path in paths
    ]


def _find_nulls(value: Any, schema: Schema, path: FieldPath, found: list[FieldPath]) -> None:
    for step, item in value.items() if type(value) is dict else enumerate(value):
        if item is None:
            if type(step) is str and (child := schema.child(step)) and _refuses_null(child):
                found.append((*path, step))
        elif (type(item) is dict or type(item) is list) and (child := schema.child(step)):
            _find_nulls(item, child, (*path, step), found)


def _refuses_null(schema: Schema) -> bool:
    return not schema.nullable and schema.default is None and bool(schema.type or schema.int_or_string)
