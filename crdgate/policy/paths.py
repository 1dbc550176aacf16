"""Paths with wildcards, as packs write them, and the places in an object that they name."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import repeat
from typing import Any, NamedTuple

from crdgate.admission.messages import JSON_TYPES
from crdgate.core.fields import ABSENT, value_at
from crdgate.core.findings import FieldPath
from crdgate.policy.subject import Subject
from crdgate.schemas.model import Schema


class Wildcard(Enum):
    ITEM = "[*]"
    VALUE = ".*"


Pattern = tuple[str | int | Wildcard, ...]

_STEP = re.compile(
    r"""\.(?P<name>[^\s.\[\]*"']+|\*)|\.?\[(?:(?P<index>[0-9]{1,9}|\*)|"(?P<a>[^"]+)"|'(?P<b>[^']+)')]"""
)


def parse_pattern(text: str) -> Pattern:
    """Raises ValueError, with a sentence for the user."""
    steps: list[str | int | Wildcard] = []
    dotted, at = f".{text}", 0
    while at < len(dotted):
        step = _STEP.match(dotted, at)
        if step is None:
            raise ValueError(f'{text!r} is not a path. Write it as spec.rules[*].name or metadata.labels["a.b/c"].')
        if step["index"]:
            steps.append(Wildcard.ITEM if step["index"] == "*" else int(step["index"]))
        else:
            steps.append(Wildcard.VALUE if step["name"] == "*" else step["name"] or step["a"] or step["b"])
        at = step.end()
    return tuple(steps)


def format_pattern(pattern: Pattern) -> str:
    parts = (s.value if isinstance(s, Wildcard) else f"[{s}]" if isinstance(s, int) else f".{s}" for s in pattern)
    return "".join(parts).removeprefix(".")


def wildcards(pattern: Pattern) -> list[Wildcard]:
    return [step for step in pattern if isinstance(step, Wildcard)]


def overlaps(pattern: Pattern, path: FieldPath) -> bool:
    """One leads into the other, or they are the same."""
    return all(
        step == real or step is (Wildcard.ITEM if isinstance(real, int) else Wildcard.VALUE)
        for step, real in zip(pattern, path, strict=False)
    )


def bound(pattern: Pattern, like: Pattern, path: FieldPath) -> Pattern:
    """`pattern`, with the start that it shares with `like` replaced by that of `path`, which `like` matched."""
    shared = 0
    while shared < min(len(pattern), len(like)) and pattern[shared] == like[shared]:
        shared += 1
    return (*path[:shared], *pattern[shared:])


class FieldValue(NamedTuple):
    path: FieldPath
    value: Any  # None where it is absent
    old: Any  # None where the stored object lacks it, and ABSENT where that lacks the item which holds it
    schema: Schema | None
    missing: bool = False  # it or a parent is absent though the schema requires it

    def child(self, step: str | int) -> FieldValue:
        path, parent, old, schema, missing = self
        value = parent.get(step, ABSENT) if type(parent) is dict else value_at(parent, (step,))
        if value is ABSENT:
            value, missing = None, missing or (schema is not None and parent is not None and step in schema.required)
        if old is not ABSENT and (old := value_at(old, (step,))) is ABSENT:
            old = None
        return FieldValue((*path, step), value, old, schema.child(step) if schema else None, missing)

    @property
    def malformed(self) -> bool:
        """Admission refuses this value, so a rule need not."""
        _, value, _, schema, missing = self
        if missing or value is None or schema is None:
            return missing
        found = JSON_TYPES.get(type(value))
        if schema.type != found and schema.type and (schema.type, found) != ("number", "integer"):
            return True
        return schema.constrained and bool((choices := schema.raw.get("enum")) and value not in choices)


def root_of(subject: Subject) -> FieldValue:
    return FieldValue((), subject.object, ABSENT if subject.old is None else subject.old, subject.schema)


def find_fields(start: FieldValue, pattern: Pattern, keys: tuple[str, ...] = ()) -> list[FieldValue]:
    """Absent fields are among them. What is malformed, or lies inside something that is, is not."""
    found = [start]
    for depth, step in enumerate(pattern, 1):
        parents, found = found, []
        for spot in parents:
            for child in _step(spot, step, keys, depth == len(pattern)):
                if not child.malformed:
                    found.append(child)
    return found


def reaches(value: Any, pattern: Pattern) -> bool:
    """Whether any value lies there. It is far cheaper than `find_fields`, and most objects lack most fields."""
    for depth, step in enumerate(pattern, 1):
        if isinstance(step, Wildcard):
            inner = value.values() if type(value) is dict else value if type(value) is list else ()
            return any(map(reaches, inner, repeat(pattern[depth:])))
        value = value.get(step) if type(value) is dict else value_at(value, (step,))
        if value is None or value is ABSENT:
            return False
    return value is not None


def is_malformed(spot: FieldValue, pattern: Pattern) -> bool:
    """Admission refuses something on the way to these fields, or inside them."""
    if spot.malformed or spot.schema is None:
        return spot.malformed
    if pattern:
        return any(is_malformed(child, pattern[1:]) for child in _step(spot, pattern[0], (), False))
    if type(spot.value) is dict:
        return any(is_malformed(spot.child(name), ()) for name in (*spot.value, *spot.schema.required))
    return type(spot.value) is list and any(is_malformed(spot.child(at), ()) for at in range(len(spot.value)))


def is_set(value: Any) -> bool:
    """It differs from Go's zero value."""
    return any(map(is_set, value.values())) if type(value) is dict else value is not ABSENT and bool(value)


def _step(spot: FieldValue, step: str | int | Wildcard, keys: tuple[str, ...], is_last: bool) -> Iterable[FieldValue]:
    if type(step) is str:
        return (spot.child(step),) if type(spot.value) is dict or spot.value is None else ()
    holder = list if step is Wildcard.ITEM or isinstance(step, int) else dict
    if spot.value is not None and type(spot.value) is not holder:
        return ()
    if step is Wildcard.ITEM:
        return _items(spot, keys)
    if step is Wildcard.VALUE:
        new, old = (side if type(side) is dict else {} for side in (spot.value, spot.old))
        if is_last:  # the entries are themselves the fields, so one that went has been cleared
            return map(spot.child, new | old)
        return (spot.child(name) if name in old else spot.child(name)._replace(old=ABSENT) for name in new)
    return (spot.child(step),)


def _items(spot: FieldValue, keys: tuple[str, ...]) -> Iterator[FieldValue]:
    items, olds = spot.value or [], spot.old if type(spot.old) is list else []
    schema = spot.schema.items if spot.schema else None
    if not olds:
        for index, item in enumerate(items):
            yield FieldValue((*spot.path, index), item, ABSENT, schema)
        return
    both = [*items, *olds]
    choices = (keys, tuple(spot.schema.list_keys) if spot.schema else (), ("name",))
    keys = next((choice for choice in choices if all(any(_key(item, choice)) for item in both)), ())
    stored: dict[tuple[str, ...], list[Any]] = {}
    for old in reversed(olds):  # items that share a key, as all do without keys, are paired in order
        stored.setdefault(_key(old, keys), []).append(old)
    for index, item in enumerate(items):
        same = stored.get(_key(item, keys))
        yield FieldValue((*spot.path, index), item, same.pop() if same else ABSENT, schema)


def _key(item: Any, keys: tuple[str, ...]) -> tuple[str, ...]:
    values = (value_at(item, tuple(key.split("."))) for key in keys)
    return tuple("" if value is ABSENT else json.dumps(value, sort_keys=True) for value in values)
