"""Detects updates to immutable fields, by comparing the updated object with the stored one as Go would."""

from collections.abc import Collection
from typing import Any

from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.values import amount
from crdgate.admission.messages import RECREATE as RECREATE
from crdgate.core.findings import FieldPath, format_path
from crdgate.schemas.model import Schema

# Scalars that are pointers in Go, so that their zero differs from leaving them out. The schemas do not tell.
_POINTERS = frozenset(
    "activeDeadlineSeconds allowPrivilegeEscalation automountServiceAccountToken backoffLimitPerIndex completions "
    "defaultMode enableServiceLinks fsGroup hostProcess hostUsers mode optional privileged readOnlyRootFilesystem "
    "runAsGroup runAsNonRoot runAsUser setHostnameAsFQDN shareProcessNamespace storageClassName "
    "terminationGracePeriodSeconds tolerationSeconds".split()
)
_UNTYPED = Schema({})


def refuse_change(at: Field, named: FieldPath | None = None, why: str = "once the object exists") -> None:
    at.refuse(f"cannot change {why}", RECREATE, named)


def immutable(new: Field, old: Field, named: FieldPath | None = None, ignore: Collection[str] = ()) -> None:
    """Refuses any difference, if there is a stored object. `ignore` names fields at any depth that may change."""
    if old.context.exists and (found := first_change(new, old, ignore)) is not None:
        detail = "" if found == new.path else f", but {format_path(found[len(new.path) :])} differs"
        refuse_change(new, named, f"once the object exists{detail}")


def immutable_selector(new: Field, old: Field, named: FieldPath | None = None) -> None:
    if new and old and first_change(new, old):
        refuse_change(new, named)


def first_change(new: Field, old: Field, ignore: Collection[str] = ()) -> FieldPath | None:
    """Where two values first differ in meaning. `2Gi` equals `2048Mi`, and an empty list equals none."""
    if new.value == old.value:
        return None
    schema = new.context.schema
    for step in new.path:
        schema = schema.child(step) or _UNTYPED
    return _first_change(new.value, old.value, schema, new.path, ignore)


def _first_change(new: Any, old: Any, schema: Schema, path: FieldPath, ignore: Collection[str]) -> FieldPath | None:
    if new == old:
        return None
    if schema.raw.get("format") == "quantity":
        return None if amount(new or 0) == amount(old or 0) else path
    steps: list[tuple[Any, Any, Any]]
    if type(new) is dict or type(old) is dict:
        if None in (new, old) and schema.properties.declared and schema.default is None:
            return path  # a pointer to a struct
        new, old = new or {}, old or {}
        if schema.is_map and (odd := sorted(new.keys() ^ old.keys())):
            return (*path, odd[0])
        steps = [(name, new.get(name), old.get(name)) for name in new | old if schema.is_map or name not in ignore]
    elif type(new) is list or type(old) is list:
        new, old = new or [], old or []
        if len(new) != len(old) or not (schema.items and schema.items.properties.declared):
            return None if new == old else path
        steps = list(zip(range(len(new)), new, old, strict=True))
    else:
        return path if new or old or path[-1] in _POINTERS else None
    changes = (_first_change(a, b, schema.child(step) or _UNTYPED, (*path, step), ignore) for step, a, b in steps)
    return next(filter(None, changes), None)
