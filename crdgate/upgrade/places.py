"""Compares schema fields by their shape, name and description, to tell whether one replaces another."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from crdgate.admission.consequences import words_of
from crdgate.admission.messages import JSON_TYPES
from crdgate.core.findings import FieldPath
from crdgate.schemas.model import RawSchema, Schema

Names = tuple[str, ...]

RESOURCE_FIELDS = ("apiVersion", "kind", "metadata")
_MAX_DESCRIPTION = 2000
_STOP_WORDS = frozenset(
    "a an the of to for in on is are be and or that this it if as by with will which when can used use "
    "define specify configure configuration set setting optional field".split()
)
# Two names that differ in one of these hold values that mean different things.
_CONTRASTS = frozenset(
    "disable no not skip insecure exclude deny ignore without min max "
    "ms milli millisecond second sec minute hour day byte kb mb gb mi gi percent percentage "
    "file path dir secret selector regex url".split()
)
# They wrap fields and add no meaning.
_WRAPPERS = frozenset({"spec", "metadata", "config", "configuration", "setting", "option"})
# A second workload has `resources` and `env` of its own, which are not the main one's.
_OTHER_WORKLOADS = frozenset({"exporter", "sidecar", "agent", "job", "init", "proxy", "reloader"})
_SAME_WORD = {"disabled": "disable", "enabled": "enable", "excluded": "exclude", "minimum": "min", "maximum": "max"}

_NAME = r"[`'\"]?\.?([A-Za-z][\w\[\]*]*(?:\.[A-Za-z][\w\[\]*]*)*)"
_DEPRECATED = re.compile(r"deprecat|obsolete|(?:be|been|was|is) (?:removed|moved|renamed|replaced|superseded)", re.I)
_SUCCESSOR = re.compile(
    r"\b(?:use|using|(?:replaced|superseded) (?:by|with)|(?:moved?|renamed|migrate) (?:to|under|into)|in favou?r of)"
    rf"\s+(?:the\s+)?(?:new\s+)?(?:(?:field|property)\s+)?{_NAME}",
    re.I,
)
_PREDECESSOR = re.compile(
    r"\b(?:replaces|supersedes|formerly|(?:renamed|moved) from|previously (?:named|called))"
    rf"\s+(?:the\s+)?(?:(?:deprecated|old|former)\s+)?(?:field\s+)?{_NAME}",
    re.I,
)


def scope_of(path: FieldPath, old: Schema, new: Schema) -> tuple[int, Schema, Schema] | None:
    """The subtree that a move cannot leave: its depth in `path`, and its old and new schema."""
    scope = (0, old, new)
    before: Schema | None = old
    after: Schema | None = new
    for depth, step in enumerate(path[:-1], 1):
        if before is None:
            return None
        is_entry = isinstance(step, int) or step not in before.properties.declared
        before, after = before.child(step), after.child(step) if after else None
        if is_entry or (depth == 1 and step in ("spec", "status")):
            if before is None or after is None:
                return None
            scope = (depth, before, after)
    return scope


def fields_in(raw: RawSchema, at: Names = ()) -> Iterator[tuple[Names, RawSchema]]:
    """Every field that is reached without entering a list or a map."""
    for name, child in (raw.get("properties") or {}).items():
        yield (*at, name), child or {}
        yield from fields_in(child or {}, (*at, name))


def shared_parents(one: Names, other: Names) -> int:
    return sum(one[:depth] == other[:depth] for depth in range(1, min(len(one), len(other))))


def shape_of(raw: RawSchema, depth: int = 2) -> frozenset[str]:
    """The field names and enum values just below a field, which tell one structure from another."""
    for inner in (raw.get("items"), raw.get("additionalProperties")):
        if type(inner) is dict:
            return shape_of(inner, depth)
    shape = {f"={choice}" for choice in raw.get("enum") or ()}
    for name, child in (raw.get("properties") or {}).items():
        shape.add(name)
        if depth > 1:
            shape.update(f"{name}.{below}" for below in shape_of(child or {}, depth - 1))
    return frozenset(shape)


def type_of(raw: RawSchema) -> str:
    if raw.get("x-kubernetes-int-or-string"):
        return "int-or-string"
    if type(raw.get("items")) is dict:
        return f"list of {type_of(raw['items'])}"
    if type(raw.get("additionalProperties")) is dict:
        return f"map of {type_of(raw['additionalProperties'])}"
    return str(raw.get("type") or "")


def fits(value: Any, schema: Schema) -> bool:
    """Whether a field with this schema would keep the whole value unchanged."""
    if value is None:
        return True
    found = JSON_TYPES.get(type(value))
    allowed = ("integer", "string") if schema.int_or_string else (schema.type or found,)
    if found not in allowed and (found, schema.type) != ("integer", "number"):
        return False
    if schema.raw.get("enum") and value not in schema.raw["enum"]:
        return False
    if type(value) is list:
        return schema.items is None or all(fits(item, schema.items) for item in value)
    return type(value) is not dict or all(_keeps(schema, name, item) for name, item in value.items())


def _keeps(parent: Schema, name: str, value: Any) -> bool:
    if parent.embedded and name in RESOURCE_FIELDS:
        return True
    child = parent.child(name)
    return fits(value, child) if child else parent.preserves_unknown or parent.is_map


def _stem(word: str) -> str:
    if word in _SAME_WORD or len(word) < 4:
        return _SAME_WORD.get(word, word)
    return word[:-3] + "y" if word.endswith("ies") else word.removesuffix("s")


@lru_cache(maxsize=8192)
def stems(text: str) -> frozenset[str]:
    return frozenset(map(_stem, words_of(text[:_MAX_DESCRIPTION])))


def overlap(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / len(one | other) if one and other else 0.0


def keywords(description: str, name: str) -> frozenset[str]:
    """The significant words of a description, without the field's own name, with which Go comments begin."""
    first, _, rest = description.strip().partition(" ")
    return stems(rest if first.strip("`").lower() == name.lower() else description) - _STOP_WORDS


def contrast(one: Names, other: Names) -> bool:
    """Whether the names differ in sense, unit or form, as `timeoutSeconds` and `timeoutMillis` do."""
    return not _CONTRASTS.isdisjoint(stems(" ".join(one)) ^ stems(" ".join(other)))


def is_respelling(one: Names, other: Names) -> bool:
    """Whether two paths say the same, as `podLabels` and `podMetadata.labels` do."""
    words = stems(" ".join(one)) - _WRAPPERS
    return bool(words) and words == stems(" ".join(other)) - _WRAPPERS


def changes_owner(one: Names, other: Names) -> bool:
    return not _OTHER_WORKLOADS.isdisjoint(stems(" ".join(one)) ^ stems(" ".join(other)))


def describes_a_type(description: str, name: str) -> bool:
    """Whether it opens with the Go name of something else, as "SecretKeySelector selects a key" does."""
    first = description.strip().partition(" ")[0]
    return len(words_of(first)) > 1 and first.isalnum() and not stems(name) <= stems(first)


def is_deprecated(description: str) -> bool:
    return _DEPRECATED.search(description) is not None


def successors(description: str) -> list[Names]:
    """The fields that a deprecation notice points to, in lower case."""
    notice = _DEPRECATED.search(description)
    if notice is None:
        return []
    start = description.rfind(". ", 0, notice.start()) + 1
    return _mentions(_SUCCESSOR, description[start:])


def predecessors(description: str) -> list[Names]:
    return _mentions(_PREDECESSOR, description)


def _mentions(pattern: re.Pattern[str], text: str) -> list[Names]:
    found = pattern.findall(text[:_MAX_DESCRIPTION])
    return [tuple(re.sub(r"[\[\]*]", "", mention).lower().split(".")) for mention in found]
