"""A rule's `when`: conditions on other fields."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from crdgate.admission.words import show
from crdgate.core.findings import format_path
from crdgate.policy.paths import Pattern
from crdgate.policy.reading import Named, several
from crdgate.policy.showing import shown
from crdgate.policy.spots import Spot, is_set, root_of, spots
from crdgate.policy.subject import Subject
from crdgate.source.manifests import Document


@dataclass(frozen=True, slots=True)
class Condition:
    pattern: Pattern
    tests: dict[str, Any]
    source: Document

    @property
    def field(self) -> Named:
        return Named((self.pattern,), self.source)

    def met(self, subject: Subject, pattern: Pattern) -> str | None:
        """In words, how it holds at `pattern`, which is its own with some wildcards filled in."""
        spot = next((each for each in spots(root_of(subject), pattern) if self._holds(each.value)), None)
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

    def _state(self, subject: Subject, spot: Spot) -> str:
        if spot.value in (None, ""):
            return f"is {show(self.tests['default'])} by default" if "default" in self.tests else "is not set"
        if type(spot.value) in (dict, list):
            return "is set" if is_set(spot.value) else "is empty"
        return f"is {shown(subject, spot.path, spot.value)}"


def _is_among(value: Any, choices: Any) -> bool:
    return any(value == each and (type(value) is bool) == (type(each) is bool) for each in several(choices))
