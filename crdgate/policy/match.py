"""Which objects a rule is about."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any

from crdgate.policy.reading import several
from crdgate.policy.subject import Subject
from crdgate.source.objects import value_at


class Match:
    def __init__(self, written: dict[str, Any]) -> None:
        self._written = written
        self._takes_all_of_a_kind = written.keys() <= {"group", "kind", "target"}

    def wanted(self, key: str) -> list[str]:
        """Empty where anything matches."""
        return several(self._written.get(key))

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
    return any(value == each or ("*" in each and fnmatchcase(value, each)) for each in several(wanted))
