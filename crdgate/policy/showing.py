"""Values in a rule's message. A Secret's are never among them."""

from typing import Any

from crdgate.admission.words import show
from crdgate.core.findings import FieldPath
from crdgate.policy.subject import Subject
from crdgate.source.objects import value_at

_SECRET_FIELDS = ("data", "stringData")
_HARMLESS = (("type",), ("immutable",), ("metadata", "name"), ("metadata", "namespace"), ("metadata", "labels"))


def is_secret(subject: Subject) -> bool:
    return (subject.manifest.group, subject.manifest.kind) == ("", "Secret")


def holds_secret(value: Any) -> bool:
    """It is a Secret's manifest, or embeds one."""
    if type(value) is not dict:
        return type(value) is list and any(map(holds_secret, value))
    if value.get("kind") == "Secret" and any(name in value for name in _SECRET_FIELDS):
        return True
    for item in value.values():  # noqa: SIM110  twice as quick
        if type(item) is not str and holds_secret(item):
            return True
    return False


def is_hidden(subject: Subject, path: FieldPath) -> bool:
    if is_secret(subject):
        return path[:2] not in _HARMLESS
    return any(
        step in _SECRET_FIELDS and value_at(root, (*path[:depth], "kind")) == "Secret"
        for depth, step in enumerate(path)
        for root in (subject.object, subject.old)
    )


def shown(subject: Subject, path: FieldPath, value: Any) -> str:
    return "a hidden value" if is_hidden(subject, path) or holds_secret(value) else show(value)
