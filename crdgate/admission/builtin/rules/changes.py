"""Detects updates to immutable fields.

The old object is an earlier manifest or a live object, and the new one is merged into it. So only the fields that the
new manifest sets count, and only if their value cannot be the server's default.
"""

from collections.abc import Collection
from typing import Any

from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.values import amount
from crdgate.core.findings import FieldPath, format_path

RECREATE = (
    "Undo the change, or recreate the object: rename it, or annotate it with "
    "`argocd.argoproj.io/sync-options: Force=true,Replace=true` for Argo CD or "
    "`kustomize.toolkit.fluxcd.io/force: enabled` for Flux. Recreating deletes the object first."
)
_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "apiGroup": ("rbac.authorization.k8s.io",),
    "completionMode": ("NonIndexed",),
    "defaultMode": (0o644,),
    "dnsPolicy": ("ClusterFirst",),
    "enableServiceLinks": (True,),
    "expirationSeconds": (3600,),
    "failureThreshold": (3,),
    "apiVersion": ("v1",),
    "imagePullPolicy": ("Always", "IfNotPresent"),
    "path": ("/",),
    "periodSeconds": (10,),
    "podManagementPolicy": ("OrderedReady",),
    "preemptionPolicy": ("PreemptLowerPriority",),
    "protocol": ("TCP",),
    "reclaimPolicy": ("Delete",),
    "restartPolicy": ("Always",),
    "schedulerName": ("default-scheduler",),
    "scheme": ("HTTP",),
    "successThreshold": (1,),
    "terminationGracePeriodSeconds": (30,),
    "terminationMessagePath": ("/dev/termination-log",),
    "terminationMessagePolicy": ("File",),
    "timeoutSeconds": (1,),
    "volumeBindingMode": ("Immediate",),
    "volumeMode": ("Filesystem",),
}
_QUANTITY_MAPS = ("requests", "limits", "overhead")
_QUANTITIES = ("sizeLimit", "divisor")
# Aliases, and what the server drops or derives from other fields.
_UNCOMPARED = ("serviceAccount", "status", "kind", "creationTimestamp", "hostPort", "dataSource", "dataSourceRef")


def is_recreated(obj: dict[str, Any]) -> bool:
    """Whether the object tells Argo CD, Flux or Helm to delete and create it, instead of updating it."""
    metadata = obj.get("metadata") or {}
    marks = {**(metadata.get("labels") or {}), **(metadata.get("annotations") or {})}
    options = marks.get("argocd.argoproj.io/sync-options", "")
    return (
        ("Force=true" in options and "Replace=true" in options)
        or marks.get("kustomize.toolkit.fluxcd.io/force", "").lower() == "enabled"
        or "argocd.argoproj.io/hook" in marks
        or "helm.sh/hook" in marks
    )


def refuse_change(at: Field, named: FieldPath | None = None, why: str = "once the object exists") -> None:
    at.refuse(f"cannot change {why}", RECREATE, named)


def immutable(new: Field, old: Field, named: FieldPath | None = None, ignore: Collection[str] = ()) -> None:
    found = _first_change(new.value, old.value, new.path, ignore)
    if found is not None:
        detail = "" if found == new.path else f", but {format_path(found[len(new.path) :])} differs"
        refuse_change(new, named, f"once the object exists{detail}")


def immutable_selector(new: Field, old: Field, named: FieldPath | None = None) -> None:
    """A selector is replaced whole, so a label that it no longer has is a change too."""
    if new and old and _selector_terms(new.value) != _selector_terms(old.value):
        refuse_change(new, named)


def _first_change(new: Any, old: Any, path: FieldPath, ignore: Collection[str] = ()) -> FieldPath | None:
    if new is None or new == old:
        return None
    if isinstance(new, dict):
        for name, item in new.items():
            if name in ignore or name in _UNCOMPARED:
                continue
            if found := _first_change(item, (old or {}).get(name), (*path, name), ignore):
                return found
        return None
    if isinstance(new, list) and new and isinstance(new[0], dict):
        return _first_new_item(new, old or [], path, ignore)
    if old and (path[-1] in _QUANTITIES or (len(path) > 1 and path[-2] in _QUANTITY_MAPS)):
        return None if amount(new) == amount(old) else path
    if not new or (not old and new in _DEFAULTS.get(str(path[-1]), ())):
        return None
    return path


def _first_new_item(new: list[Any], old: list[Any], path: FieldPath, ignore: Collection[str]) -> FieldPath | None:
    """A live list may hold items that others added, so each new item may match any old one."""
    for index, item in enumerate(new):
        at = (*path, index)
        if all(_first_change(item, old_item, at, ignore) for old_item in old):
            return _first_change(item, old[index], at, ignore) if index < len(old) else at
    return None


def _selector_terms(selector: dict[str, Any]) -> tuple[Any, ...]:
    terms = selector.get("matchExpressions") or ()
    return selector.get("matchLabels") or {}, [(t.get("key"), t.get("operator"), t.get("values") or []) for t in terms]
