"""Values that only the cluster knows. CEL absorbs them as it does errors, so `true || unknown` is still true."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from crdgate.cel import CelError
from crdgate.core.findings import FieldPath


@dataclass(frozen=True, slots=True)
class Unknown:
    """A value or a verdict that only the cluster knows. `about` completes the sentence "it depends on ..."."""

    about: str
    help: str = "Only the cluster can tell: try `kubectl apply --dry-run=server`."


class Undecidable(Exception):
    """A partly known object was measured or compared. Not a CelError, which `!=` would take for a difference."""

    def __init__(self, unknown: Unknown) -> None:
        self.unknown = unknown


class UnknownLog(list[Unknown]):
    """The unknowns that running expressions have read. CEL itself keeps only the first of several errors."""

    def hit(self, unknown: Unknown) -> NoReturn:
        self.append(unknown)
        raise CelError(unknown.about)


class PartialObject(Mapping[str, Any]):
    """An object whose fields may be Unknown. With `rest`, so is every field that it lacks."""

    def __init__(self, fields: dict[str, Any], log: UnknownLog, rest: Unknown | None = None) -> None:
        self.fields, self.log, self.rest = fields, log, rest

    def peek(self, key: str) -> Any:
        return self.fields.get(key, self.rest)

    def __getitem__(self, key: str) -> Any:
        value = self.fields.get(key, self.rest) if self.rest else self.fields[key]
        return self.log.hit(value) if type(value) is Unknown else value

    def __iter__(self) -> Iterator[str]:
        if self.rest:
            raise Undecidable(self.rest)
        return iter(self.fields)

    def __len__(self) -> int:
        if unknown := self.rest or next((value for value in self.fields.values() if type(value) is Unknown), None):
            raise Undecidable(unknown)
        return len(self.fields)


def peek(value: Any, *path: str | int) -> Any:
    """The value at a path, an Unknown, or None. It never raises."""
    for step in path:
        if type(value) is Unknown:
            break
        if isinstance(step, int):
            value = value[step] if type(value) is list and step < len(value) else None
        elif isinstance(value, PartialObject):
            value = value.peek(step)
        else:
            value = value.get(step) if type(value) is dict else None
    return value


def replaced(value: Any, path: FieldPath, new: Any, log: UnknownLog) -> Any:
    """A copy with `new` at `path`, if its parent exists. A list with an Unknown item becomes Unknown as a whole."""
    if not path:
        return new
    step, is_last = path[0], len(path) == 1
    if type(value) is list and isinstance(step, int) and step < len(value):
        item = replaced(value[step], path[1:], new, log)
        return item if type(item) is Unknown else [*value[:step], item, *value[step + 1 :]]
    fields = value.fields if isinstance(value, PartialObject) else value
    if type(fields) is not dict or isinstance(step, int) or not (is_last or step in fields):
        return value
    fields = {**fields, step: replaced(fields.get(step), path[1:], new, log)}
    if isinstance(value, PartialObject):
        return PartialObject(fields, log, value.rest)
    return PartialObject(fields, log) if type(fields[step]) is Unknown else fields
