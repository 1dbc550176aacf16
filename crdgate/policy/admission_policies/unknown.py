"""Values that only the cluster knows. CEL absorbs them as it does errors, so `true || unknown` is still true."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from crdgate.cel import CelError
from crdgate.core.findings import FieldPath


@dataclass(frozen=True, slots=True)
class Unknown:
    """Stands for a value or a verdict. `about` completes "it depends on"."""

    about: str
    help: str = "Only the cluster can tell: try `kubectl apply --dry-run=server`."


class Undecidable(Exception):
    """A partly known object was measured or compared whole. Not a CelError, which `!=` would take for a difference."""

    def __init__(self, doubt: Unknown) -> None:
        self.doubt = doubt


class UnknownLog(list[Unknown]):
    """Those that running expressions have met. CEL keeps only the first of several errors, so they are noted here."""

    def meet(self, doubt: Unknown) -> NoReturn:
        self.append(doubt)
        raise CelError(doubt.about)


class PartialObject(Mapping[str, Any]):
    """An object in which a field may be a Doubt. With `rest`, so is every field that it lacks."""

    def __init__(self, fields: dict[str, Any], met: UnknownLog, rest: Unknown | None = None) -> None:
        self.fields, self.met, self.rest = fields, met, rest

    def peek(self, key: str) -> Any:
        return self.fields.get(key, self.rest)

    def __getitem__(self, key: str) -> Any:
        value = self.fields.get(key, self.rest) if self.rest else self.fields[key]
        return self.met.meet(value) if type(value) is Unknown else value

    def __iter__(self) -> Iterator[str]:
        if self.rest:
            raise Undecidable(self.rest)
        return iter(self.fields)

    def __len__(self) -> int:
        if doubt := self.rest or next((value for value in self.fields.values() if type(value) is Unknown), None):
            raise Undecidable(doubt)
        return len(self.fields)


def peek(value: Any, *path: str | int) -> Any:
    """What is at a path: a value, a Doubt, or None."""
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


def replaced(value: Any, path: FieldPath, new: Any, met: UnknownLog) -> Any:
    """A copy with `new` at `path`, if its parent is there. A list with a Doubt for an item is in doubt as a whole."""
    if not path:
        return new
    step, is_last = path[0], len(path) == 1
    if type(value) is list and isinstance(step, int) and step < len(value):
        item = replaced(value[step], path[1:], new, met)
        return item if type(item) is Unknown else [*value[:step], item, *value[step + 1 :]]
    fields = value.fields if isinstance(value, PartialObject) else value
    if type(fields) is not dict or isinstance(step, int) or not (is_last or step in fields):
        return value
    fields = {**fields, step: replaced(fields.get(step), path[1:], new, met)}
    if isinstance(value, PartialObject):
        return PartialObject(fields, met, value.rest)
    return PartialObject(fields, met) if type(fields[step]) is Unknown else fields
