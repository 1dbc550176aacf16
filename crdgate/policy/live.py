"""An object read from a cluster holds more than was applied, and the next apply leaves the rest alone."""

from __future__ import annotations

import json
from typing import Any

from crdgate.core.findings import FieldPath
from crdgate.policy.spots import Spot
from crdgate.policy.subject import Subject
from crdgate.source.objects import ABSENT, value_at

_LAST_APPLIED = ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
_APPLIERS = ("kubectl", "argocd-controller", "kustomize-controller")


def is_live(old: dict[str, Any] | None) -> bool:
    return any(value_at(old, ("metadata", name)) is not ABSENT for name in ("uid", "resourceVersion", "managedFields"))


def as_applied(subject: Subject, spot: Spot) -> Any:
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
