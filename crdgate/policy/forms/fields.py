"""Forms about single fields: `immutable`, `requires`, `unused` and `controllerOwned`."""

from __future__ import annotations

import json
from typing import Any

from crdgate.core.fields import ABSENT, value_at
from crdgate.core.findings import FieldPath, format_path
from crdgate.policy.forms.base import PathsForm, Violation
from crdgate.policy.paths import FieldValue, Pattern, is_malformed, is_set
from crdgate.policy.subject import Subject, is_hidden, shown
from crdgate.policy.syntax import as_list
from crdgate.source.manifests import Document

_LAST_APPLIED = ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
_APPLIERS = ("kubectl", "argocd-controller", "kustomize-controller")


def is_live(old: dict[str, Any] | None) -> bool:
    return any(value_at(old, ("metadata", name)) is not ABSENT for name in ("uid", "resourceVersion", "managedFields"))


def as_applied(subject: Subject, spot: FieldValue) -> Any:
    """The value after the apply: what the manifest omits stays, unless an earlier apply put it there."""
    if any(type(step) is int for step in spot.path):
        return spot.value  # a list is replaced whole
    if type(spot.old) is dict and (spot.value is None or type(spot.value) is dict):
        return {name: as_applied(subject, spot.child(name)) for name in (spot.value or {}) | spot.old}
    is_omitted = spot.value is None and value_at(subject.manifest.value, spot.path) is ABSENT
    return spot.old if is_omitted and not _was_applied(subject.old, spot.path) else spot.value


def knows_what_was_applied(old: dict[str, Any] | None) -> bool:
    return _last_applied(old) is not None or bool(_applied_fields(old))


def _was_applied(old: dict[str, Any] | None, path: FieldPath) -> bool:
    owned = tuple(f"f:{step}" for step in path)
    return value_at(_last_applied(old), path) is not ABSENT or any(
        value_at(fields, owned) is not ABSENT for fields in _applied_fields(old)
    )


def _last_applied(old: dict[str, Any] | None) -> Any:
    try:
        return json.loads(value_at(old, _LAST_APPLIED))
    except (TypeError, ValueError, RecursionError):
        return None


def _applied_fields(old: dict[str, Any] | None) -> list[Any]:
    entries = value_at(old, ("metadata", "managedFields"))
    return [
        entry.get("fieldsV1")
        for entry in (entries if type(entries) is list else ())
        if type(entry) is dict and entry.get("operation") == "Apply" and entry.get("manager") in _APPLIERS
    ]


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

    def judge(self, subject: Subject, spot: FieldValue, when: str) -> Violation | None:
        if spot.old is ABSENT or (self._allows_clearing and not is_set(spot.value)):
            return None
        if not self._is_breach(spot) or is_malformed(spot, ()):
            return None
        doubt = ""
        if is_live(subject.old):
            applied = spot._replace(value=as_applied(subject, spot))
            if self._is_breach(applied):
                spot = applied
            elif knows_what_was_applied(subject.old):
                return None
            else:
                doubt = _MAY_BE_KEPT
        spot = self._defaulted(spot)
        first = _first_difference(subject, spot)
        limit = "cannot change once it is set" if self._once_set else "cannot change"
        which = "it" if first.path == spot.path else format_path(first.path)
        facts = f"{format_path(spot.path)} {limit}{when}, but {which} {_change(subject, first)}."
        if type(first.old) is str and "${" in first.old:
            doubt = _OLD_IS_VARIABLE
        return Violation(spot.path, facts, doubt=doubt)

    def _is_breach(self, spot: FieldValue) -> bool:
        spot = self._defaulted(spot)
        return differ(spot.value, spot.old) and (is_set(spot.old) or not self._once_set)

    def _defaulted(self, spot: FieldValue) -> FieldValue:
        if self._default is None:
            return spot
        value, old = (self._default if side in (None, "") else side for side in (spot.value, spot.old))
        return spot._replace(value=value, old=old)


def differ(one: Any, other: Any) -> bool:
    """As Go values: an absent field equals an empty one."""
    if type(one) is dict and type(other) is dict:
        return any(differ(one.get(name), other.get(name)) for name in one | other)
    if type(one) is list and type(other) is list:
        return len(one) != len(other) or any(map(differ, one, other))
    return (is_set(one) or is_set(other)) and (one != other or (type(one) is bool) != (type(other) is bool))


def _first_difference(subject: Subject, spot: FieldValue) -> FieldValue:
    steps: list[str | int] = []
    if type(spot.value) is dict and type(spot.old) is dict:
        steps = list(spot.value | spot.old)
    elif type(spot.value) is list and type(spot.old) is list and len(spot.value) == len(spot.old):
        steps = list(range(len(spot.value)))
    child = next((inner for inner in map(spot.child, steps) if differ(inner.value, inner.old)), None)
    return spot if child is None or is_hidden(subject, child.path) else _first_difference(subject, child)


def _change(subject: Subject, spot: FieldValue) -> str:
    old, new = shown(subject, spot.path, spot.old), shown(subject, spot.path, spot.value)
    if spot.value in (None, "", [], {}):
        return f"would be cleared (it was {old})"
    if spot.old in (None, "", [], {}):
        return f"would be set to {new} (it was not set)"
    return "would change" if old == new else f"would change from {old} to {new}"


class Requires(PathsForm):
    def triggers(self) -> list[Pattern]:
        return [()]

    def judge(self, subject: Subject, spot: FieldValue, when: str) -> Violation | None:
        return None if is_set(spot.value) else Violation(spot.path, f"{format_path(spot.path)} must be set{when}.")


class Unused(PathsForm):
    def judge(self, subject: Subject, spot: FieldValue, when: str) -> Violation | None:
        if not _is_written(subject, spot):
            return None
        return Violation(spot.path, f"{format_path(spot.path)} is set, but is not used{when}.")


class ControllerOwned(PathsForm):
    severity = "warning"

    def judge(self, subject: Subject, spot: FieldValue, when: str) -> Violation | None:
        if not _is_written(subject, spot) or not differ(spot.value, spot.old):
            return None
        return Violation(spot.path, f"{format_path(spot.path)} is set here, but the controller fills it in{when}.")


def _is_written(subject: Subject, spot: FieldValue) -> bool:
    """The manifest sets it. Nobody could remove what a CRD's default puts there."""
    return is_set(spot.value) and is_set(value_at(subject.manifest.value, spot.path))
