"""Required fields and allowed values in a decoded object, as dry runs found the server to enforce them."""

from typing import Any

from crdgate.admission.outcome import Refusal
from crdgate.admission.suggest import nearest
from crdgate.admission.words import listing, show
from crdgate.core.findings import FieldPath
from crdgate.schemas.model import Schema


def check_constraints(obj: dict[str, Any], schema: Schema) -> list[Refusal]:
    refusals: list[Refusal] = []
    _check_struct(obj, schema, (), refusals)
    return refusals


def _check_struct(struct: dict[str, Any], schema: Schema, path: FieldPath, refusals: list[Refusal]) -> None:
    for name in schema.required:
        if name not in struct:
            refusals.append(Refusal((*path, name), "is required", f"Add `{name}`."))
        elif struct[name] in ([], ""):
            refusals.append(Refusal((*path, name), "may not be empty", "Give it a value."))
    # Go holds some structs by value, so that an absent one is an empty one.
    properties = schema.properties
    if schema.defaulted:
        struct = {name: {} for name in schema.defaulted if properties.declared[name]["default"] == {}} | struct
    for name, value in struct.items():
        child = properties[name]
        if child is None or (type(value) is str and not child.constrained) or name in ("metadata", "status"):
            continue
        if type(value) is dict and child.properties.declared:
            _check_struct(value, child, (*path, name), refusals)
        elif type(value) is list and child.items and child.items.properties.declared:
            for index, item in enumerate(value):
                _check_struct(item, child.items, (*path, name, index), refusals)
        elif value and type(value) is str and "enum" in child.raw and value not in child.raw["enum"]:
            refusals.append(_not_allowed((*path, name), value, child.raw["enum"]))


def _not_allowed(path: FieldPath, value: str, allowed: list[str]) -> Refusal:
    near = nearest(value, allowed)
    advice = f"Did you mean {near}?" if near else "Use one of those values."
    return Refusal(path, f"must be {listing(allowed)}, not {show(value)}", advice)
