"""Walks two schemas of one version side by side, for fields that are lost, retyped or newly demanded."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from crdgate.admission.words import TYPE_NAMES
from crdgate.core.findings import FieldPath
from crdgate.schemas.model import Schema
from crdgate.upgrade.diff.change import ANY
from crdgate.upgrade.diff.limits import MEND, tighter

_RESOURCE_FIELDS = ("apiVersion", "kind", "metadata")
_ANY_TYPE = frozenset(TYPE_NAMES) - {"null"}
_TEXT = Schema({"type": "string"})
_DROPPED = "The API server would silently drop"
_LOOK = "Before upgrading, look for objects that rely on it, and see the release notes for what replaces it."


@dataclass(frozen=True, slots=True)
class Break:
    field: tuple[str, ...]
    at: FieldPath
    what: str  # sentences, of which the first starts with the field's name
    help: str


@dataclass(frozen=True, slots=True)
class _Spot:
    """A place in the object, and in the new CRD."""

    field: tuple[str, ...]
    name: str
    at: FieldPath

    def child(self, name: str, *steps: str) -> _Spot:
        return _Spot((*self.field, name), f"{self.name}.{name}" if self.field else name, (*self.at, *steps))

    def item(self) -> _Spot:
        return _Spot((*self.field, ANY), f"{self.name}[{ANY}]", (*self.at, "items"))

    def says(self, what: str, advice: str, *steps: str | int) -> Break:
        return Break(self.field, (*self.at, *steps), f"{self.name} {what}", advice)


@dataclass(frozen=True, slots=True)
class SchemaDiff:
    old_prunes: bool
    new_prunes: bool

    def of_resource(self, old: Schema, new: Schema, at: FieldPath) -> Iterator[Break]:
        return self._compare(old, new, _Spot((), "the object", at))

    def _compare(self, old: Schema, new: Schema, spot: _Spot, kept: bool = False) -> Iterator[Break]:
        """`kept` says that a list around this value preserves unknown fields in the new schema."""
        if spot.field and not _types(old) <= _types(new):
            what = f"changes from {_type_name(old)} to {_type_name(new)}. A value of another type would be refused."
            yield spot.says(what, MEND, *(("type",) if "type" in new.raw else ()))
            return
        kept = kept or new.preserves_unknown
        # The operator writes the status, and is upgraded with its CRD. Only those who read it can be let down.
        if spot.field[:1] != ("status",):
            for steps, what, advice in tighter(old, new, pruned=self.old_prunes):
                yield spot.says(what, advice, *steps)
            yield from _newly_required(old, new, spot)
            was_open = self.old_prunes and old.preserves_unknown and not _types(old).isdisjoint(("object", "array"))
            if was_open and self.new_prunes and not (kept or new.is_map):
                yield spot.says(f"no longer keeps unknown fields. {_DROPPED} those not declared.", _LOOK)
        if new.items and "array" in _types(old):
            yield from self._compare(old.items or Schema({}), new.items, spot.item(), kept)
        yield from self._fields(old, new, spot, kept)

    def _fields(self, old: Schema, new: Schema, spot: _Spot, kept: bool) -> Iterator[Break]:
        is_resource = not spot.field or new.embedded
        loses = self.new_prunes and not kept and not new.is_map
        for name, before in old.fields():
            if is_resource and name in _RESOURCE_FIELDS:
                continue
            if after := new.properties[name]:
                yield from self._compare(before, after, spot.child(name, "properties", name))
            elif new.additional:
                yield from self._compare(before, new.additional, spot.child(name, "additionalProperties"))
            elif loses:
                what = f"is removed. {_DROPPED} it, from stored objects too."
                yield spot.child(name).says(what, _LOOK)
        if is_resource:
            yield from self._names(old, new, spot)
        elif old.embedded and loses and not all(new.properties[name] for name in _RESOURCE_FIELDS):
            yield spot.says(f"is no longer an embedded resource. {_DROPPED} its apiVersion, kind or metadata.", _LOOK)
        if new.additional and (old.is_map or old.preserves_unknown):
            yield from self._compare(
                old.additional or Schema({}), new.additional, spot.child(ANY, "additionalProperties")
            )
        elif old.is_map and old.raw["additionalProperties"] is not False and loses:
            yield spot.says(f"is no longer a map. {_DROPPED} every key that it does not declare.", _LOOK)
        if old.additional:
            for name, after in new.fields():
                yield from self._compare(old.additional, after, spot.child(name, "properties", name))

    def _names(self, old: Schema, new: Schema, spot: _Spot) -> Iterator[Break]:
        """Metadata is never pruned by the schema, which may only limit the names in it."""
        before, after = old.properties["metadata"], new.properties["metadata"]
        for name in ("name", "generateName"):
            if after and (limited := after.properties[name]):
                inner = spot.child("metadata", "properties", "metadata").child(name, "properties", name)
                yield from self._compare((before and before.properties[name]) or _TEXT, limited, inner)


def _newly_required(old: Schema, new: Schema, spot: _Spot) -> Iterator[Break]:
    for index, name in enumerate(new.required):
        always_there = name in _RESOURCE_FIELDS and (not spot.field or (old.embedded and name != "metadata"))
        if always_there or name in new.defaulted or (name in old.required and name not in old.defaulted):
            continue
        what = "loses its default, and is required" if name in old.defaulted else "is now required"
        advice = "Set it in every object, as part of the upgrade. In the CRD, a default would spare users that."
        yield spot.child(name).says(f"{what}. An object without it would be refused.", advice, "required", index)


def _types(schema: Schema) -> frozenset[str]:
    if schema.int_or_string:
        return frozenset(("integer", "string"))
    if schema.type:
        return frozenset((schema.type, "integer") if schema.type == "number" else (schema.type,))
    # A v1beta1 schema may leave out a type that its other keywords imply.
    if not schema.preserves_unknown and (schema.properties.declared or schema.is_map or schema.items):
        return frozenset(("array" if schema.items else "object",))
    branches = schema.branches.get("anyOf") or schema.branches.get("oneOf")
    return frozenset().union(*map(_types, branches)) if branches else _ANY_TYPE


def _type_name(schema: Schema) -> str:
    types = _types(schema)
    if types == _ANY_TYPE:
        return "any value"
    return " or ".join(TYPE_NAMES[each] for each in sorted(types - {"integer"} if "number" in types else types))
