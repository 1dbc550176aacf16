"""Defaults that an object leans on, and that the new CRD changes."""

from collections.abc import Iterator
from typing import Any

from crdgate.admission.default import apply_defaults
from crdgate.admission.prune import copy_json
from crdgate.admission.ratchet import same_json
from crdgate.admission.words import show
from crdgate.core.findings import FieldPath, Problem, format_path
from crdgate.schemas.model import Schema


def changed_defaults(value: Any, old: Schema, new: Schema, path: FieldPath = ()) -> Iterator[Problem]:
    if type(value) is list and old.items and new.items:
        for index, item in enumerate(value):
            yield from changed_defaults(item, old.items, new.items, (*path, index))
    if type(value) is not dict:
        return
    for name in dict.fromkeys((*value, *old.defaulted, *new.defaulted)):
        before, after = old.child(name), new.child(name)
        if before is None or after is None or (not path and name == "status"):
            continue
        if value.get(name) is not None:
            yield from changed_defaults(value[name], before, after, (*path, name))
        elif name in value and before.nullable:
            continue
        else:
            yield from _of_unset((*path, name), before, after)


def _of_unset(path: FieldPath, before: Schema, after: Schema) -> Iterator[Problem]:
    if same_json(before.default, after.default):
        if before.default is not None:
            yield from changed_defaults(before.default, before, after, path)
    elif {} not in (before.default, after.default):
        yield _changed(path, before.default, after.default)
    elif not same_json(_filled(before) or None, _filled(after) or None):
        # An empty default only lets those below it apply, so a change among them says more.
        below = list(changed_defaults(before.default or {}, before, after, path))
        yield from below or [_changed(path, _filled(before), _filled(after))]


def _filled(schema: Schema) -> Any:
    value = copy_json(schema.default)
    if value is not None:
        apply_defaults(value, schema)
    return value


def _changed(path: FieldPath, before: Any, after: Any) -> Problem:
    name = format_path(path)
    if before is None:
        message = f"{name} is not set, and the new CRD defaults it to {show(after)}, in the stored object too."
        advice = "Set it, unless that is the value that you want."
    else:
        fresh = "none" if after is None else show(after)
        message = (
            f"{name} is not set, and its default changes from {show(before)} to {fresh}. The stored object keeps "
            f"{show(before)}; created again, as in a restore or a new cluster, it gets {fresh}."
        )
        advice = "Set it to the value that you want, so that both agree."
    return Problem("upgrade.default-changed", path, message, advice, "warning")
