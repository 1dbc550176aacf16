"""Which cases an object may break at all. Most rules are about fields that most objects lack."""

from __future__ import annotations

from typing import Any

from crdgate.policy.paths import Pattern


class Triggers:
    """Many patterns as one tree, so that one walk finds all that lead to a value."""

    __slots__ = ("_each", "_fields", "_numbers")

    def __init__(self) -> None:
        self._numbers: list[int] = []
        self._fields: dict[str, Triggers] = {}
        self._each: Triggers | None = None

    def add(self, pattern: Pattern, number: int) -> None:
        node = self
        for step in pattern:
            if isinstance(step, str):
                node = node._fields.setdefault(step, Triggers())
            else:  # an index is taken for any item: too many cases do no harm
                node._each = node._each or Triggers()
                node = node._each
        node._numbers.append(number)

    def gather(self, value: Any, found: list[int]) -> None:
        """Adds the number of each pattern that leads to a value, once for each such value."""
        if self._numbers:
            found += self._numbers
        kind, fields, each = type(value), self._fields, self._each
        if kind is dict:
            for name in fields:
                if name in value:
                    fields[name].gather(value[name], found)
        if each is not None and (kind is list or kind is dict):
            for item in value if kind is list else value.values():
                each.gather(item, found)
