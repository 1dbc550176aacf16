"""Which objects a rule is about: its `match` and its `when`."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from crdgate.admission.messages import show
from crdgate.core.fields import value_at
from crdgate.core.findings import format_path
from crdgate.policy.paths import FieldValue, Pattern, find_fields, is_set, root_of
from crdgate.policy.subject import Subject, shown
from crdgate.policy.syntax import FieldRef, as_list
from crdgate.source.manifests import Document


@dataclass(frozen=True, slots=True)
class WhenCondition:
    pattern: Pattern
    tests: dict[str, Any]
    source: Document

    @property
    def field(self) -> FieldRef:
        return FieldRef((self.pattern,), self.source)

    def met(self, subject: Subject, pattern: Pattern) -> str | None:
        """In words, how it holds at `pattern`, which is its own with some wildcards filled in."""
        spot = next((found for found in find_fields(root_of(subject), pattern) if self._holds(found.value)), None)
        return None if spot is None else f"{format_path(spot.path)} {self._state(subject, spot)}"

    def _holds(self, written: Any) -> bool:
        tests = self.tests
        value = tests.get("default", "") if written in (None, "") else written
        return (
            ("in" not in tests or _is_among(value, tests["in"]))
            and ("notIn" not in tests or not _is_among(value, tests["notIn"]))
            and tests.get("set") in (None, is_set(value))
            and tests.get("present") in (None, written is not None)
        )

    def _state(self, subject: Subject, spot: FieldValue) -> str:
        if spot.value in (None, ""):
            return f"is {show(self.tests['default'])} by default" if "default" in self.tests else "is not set"
        if type(spot.value) in (dict, list):
            return "is set" if is_set(spot.value) else "is empty"
        return f"is {shown(subject, spot.path, spot.value)}"


def _is_among(value: Any, choices: Any) -> bool:
    return any(value == choice and (type(value) is bool) == (type(choice) is bool) for choice in as_list(choices))


class RuleMatch:
    def __init__(self, written: dict[str, Any]) -> None:
        self._written = written
        self._takes_all_of_a_kind = written.keys() <= {"group", "kind", "target"}

    def wanted(self, key: str) -> list[str]:
        """Empty where anything matches."""
        return as_list(self._written.get(key))

    def takes(self, key: str, value: str) -> bool:
        return key not in self._written or _fits(value, self._written[key])

    def takes_kind(self, group: str, kind: str) -> bool:
        return self.takes("group", group) and self.takes("kind", kind)

    def takes_object(self, subject: Subject) -> bool:
        """A namespace that is only set at apply time may be any."""
        if self._takes_all_of_a_kind:
            return True
        if not self.takes("version", subject.manifest.version):
            return False
        if not self.takes("operation", "create" if subject.old is None else "update"):
            return False
        for name, wanted in self._written.get("labels", {}).items():
            label = value_at(subject.object, ("metadata", "labels", name))
            if type(label) is not str or not _fits(label, wanted):
                return False
        if not subject.namespaced:
            return "namespace" not in self._written
        return subject.namespace is None or self.takes("namespace", subject.namespace)


def _fits(value: str, wanted: str | list[str]) -> bool:
    return any(value == pattern or ("*" in pattern and fnmatchcase(value, pattern)) for pattern in as_list(wanted))
