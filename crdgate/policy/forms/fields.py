"""Forms about single fields: `immutable`, `requires`, `unused` and `controllerOwned`."""

from __future__ import annotations

import json
from typing import Any

from crdgate.core.fields import ABSENT, LAST_APPLIED, value_at
from crdgate.core.findings import FieldPath, format_path
from crdgate.policy.forms.base import PathsForm, Violation
from crdgate.policy.paths import FieldValue, Pattern, is_malformed, is_set
from crdgate.policy.subject import Subject, is_hidden, show_masked
from crdgate.policy.syntax import as_list
from crdgate.source.manifests import Document

_APPLIERS = ("kubectl", "argocd-controller", "kustomize-controller")
_OLD_IS_VARIABLE = "The earlier manifest has a variable here, whose value only the cluster knows."
_MAY_BE_KEPT = "If no earlier manifest wrote this field, an apply keeps the stored value, so this only warns."


class Immutable(PathsForm):
    def __init__(self, source: Document) -> None:
        options = source.value if type(source.value) is dict else {}
        super().__init__(source.child(("paths",)) if options else source)
        self.keys = tuple(as_list(options.get("keys")))
        self._once_set, self._allows_clearing = options.get("onceSet"), options.get("allowClearing")
        self._default = options.get("default")

    def triggers(self) -> list[Pattern]:
        return []

    def check_field(self, subject: Subject, field: FieldValue, when: str) -> Violation | None:
        if field.old is ABSENT or (self._allows_clearing and not is_set(field.value)):
            return None
        if not self._has_changed(field) or is_malformed(field, ()):
            return None
        caveat = ""
        if _is_live(subject.old):
            applied = field._replace(value=_value_after_apply(subject, field))
            if self._has_changed(applied):
                field = applied
            elif _has_apply_record(subject.old):
                return None
            else:
                caveat = _MAY_BE_KEPT
        field = self._defaulted(field)
        first = _first_difference(subject, field)
        limit = "cannot change once it is set" if self._once_set else "cannot change"
        which = "it" if first.path == field.path else format_path(first.path)
        message = f"{format_path(field.path)} {limit}{when}, but {which} {_change(subject, first)}."
        if type(first.old) is str and "${" in first.old:
            caveat = _OLD_IS_VARIABLE
        return Violation(field.path, message, caveat=caveat)

    def _has_changed(self, field: FieldValue) -> bool:
        field = self._defaulted(field)
        return _differ(field.value, field.old) and (is_set(field.old) or not self._once_set)

    def _defaulted(self, field: FieldValue) -> FieldValue:
        if self._default is None:
            return field
        value, old = (self._default if side in (None, "") else side for side in (field.value, field.old))
        return field._replace(value=value, old=old)


class Requires(PathsForm):
    def triggers(self) -> list[Pattern]:
        return [()]

    def check_field(self, subject: Subject, field: FieldValue, when: str) -> Violation | None:
        return None if is_set(field.value) else Violation(field.path, f"{format_path(field.path)} must be set{when}.")


class Unused(PathsForm):
    def check_field(self, subject: Subject, field: FieldValue, when: str) -> Violation | None:
        if not _is_written(subject, field):
            return None
        return Violation(field.path, f"{format_path(field.path)} is set, but is not used{when}.")


class ControllerOwned(PathsForm):
    severity = "warning"

    def check_field(self, subject: Subject, field: FieldValue, when: str) -> Violation | None:
        if not _is_written(subject, field) or not _differ(field.value, field.old):
            return None
        return Violation(field.path, f"{format_path(field.path)} is set here, but the controller fills it in{when}.")


def _is_live(old: dict[str, Any] | None) -> bool:
    return any(value_at(old, ("metadata", name)) is not ABSENT for name in ("uid", "resourceVersion", "managedFields"))


def _value_after_apply(subject: Subject, field: FieldValue) -> Any:
    """A field that the manifest omits keeps its stored value, unless an earlier apply set it."""
    if any(type(step) is int for step in field.path):
        return field.value  # a list is replaced whole
    if type(field.old) is dict and (field.value is None or type(field.value) is dict):
        return {name: _value_after_apply(subject, field.child(name)) for name in (field.value or {}) | field.old}
    is_omitted = field.value is None and value_at(subject.manifest.value, field.path) is ABSENT
    return field.old if is_omitted and not _was_applied(subject.old, field.path) else field.value


def _has_apply_record(old: dict[str, Any] | None) -> bool:
    return _last_applied(old) is not None or bool(_applied_fields(old))


def _was_applied(old: dict[str, Any] | None, path: FieldPath) -> bool:
    owned = tuple(f"f:{step}" for step in path)
    return value_at(_last_applied(old), path) is not ABSENT or any(
        value_at(fields, owned) is not ABSENT for fields in _applied_fields(old)
    )


def _last_applied(old: dict[str, Any] | None) -> Any:
    try:
        return json.loads(value_at(old, ("metadata", "annotations", LAST_APPLIED)))
    except (TypeError, ValueError, RecursionError):
        return None


def _applied_fields(old: dict[str, Any] | None) -> list[Any]:
    entries = value_at(old, ("metadata", "managedFields"))
    return [
        entry.get("fieldsV1")
        for entry in (entries if type(entries) is list else ())
        if type(entry) is dict and entry.get("operation") == "Apply" and entry.get("manager") in _APPLIERS
    ]


def _differ(one: Any, other: Any) -> bool:
    """Compares as Go does: an absent field equals an empty one."""
    if type(one) is dict and type(other) is dict:
        return any(_differ(one.get(name), other.get(name)) for name in one | other)
    if type(one) is list and type(other) is list:
        return len(one) != len(other) or any(map(_differ, one, other))
    return (is_set(one) or is_set(other)) and (one != other or (type(one) is bool) != (type(other) is bool))


def _first_difference(subject: Subject, field: FieldValue) -> FieldValue:
    steps: list[str | int] = []
    if type(field.value) is dict and type(field.old) is dict:
        steps = list(field.value | field.old)
    elif type(field.value) is list and type(field.old) is list and len(field.value) == len(field.old):
        steps = list(range(len(field.value)))
    child = next((inner for inner in map(field.child, steps) if _differ(inner.value, inner.old)), None)
    return field if child is None or is_hidden(subject, child.path) else _first_difference(subject, child)


def _change(subject: Subject, field: FieldValue) -> str:
    old, new = show_masked(subject, field.path, field.old), show_masked(subject, field.path, field.value)
    if field.value in (None, "", [], {}):
        return f"would be cleared (it was {old})"
    if field.old in (None, "", [], {}):
        return f"would be set to {new} (it was not set)"
    return "would change" if old == new else f"would change from {old} to {new}"


def _is_written(subject: Subject, field: FieldValue) -> bool:
    """Whether the manifest itself sets the field. A user cannot remove what a CRD's default puts there."""
    return is_set(field.value) and is_set(value_at(subject.manifest.value, field.path))
