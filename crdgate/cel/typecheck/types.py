"""Static types, and the tree that the checker labels with them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from crdgate.cel.errors import CelCompileError


class CelTypeError(CelCompileError):
    """Its parts do not fit together."""


class CelUndefinedField(CelTypeError):
    def __init__(self, name: str, known: list[str], offset: int) -> None:
        super().__init__(f"there is no field `{name}`", offset)
        self.name, self.known = name, known


class Type(NamedTuple):
    name: str  # one that starts with "?" is a type variable
    params: tuple[Type, ...] = ()
    declared: Declared | None = None  # of an object; two objects are one type only if they are one declaration

    def __str__(self) -> str:
        name = "dyn" if self.is_variable else self.name
        return f"{name}({', '.join(map(str, self.params))})" if self.params else name

    @property
    def is_variable(self) -> bool:
        return self.name[0] == "?"


BOOL, INT, UINT, DOUBLE, STRING, BYTES = map(Type, ("bool", "int", "uint", "double", "string", "bytes"))
DYN, NULL, DURATION, TIMESTAMP = map(Type, ("dyn", "null", "duration", "timestamp"))


def list_of(item: Type) -> Type:
    return Type("list", (item,))


def map_of(key: Type, value: Type) -> Type:
    return Type("map", (key, value))


def optional_of(value: Type) -> Type:
    return Type("optional", (value,))


@dataclass(eq=False, slots=True)
class Declared:
    """What is known of a value from outside: its type, and how large it and its parts can be."""

    type: Type
    max_size: int = 0
    missing_bound: str = ""  # what would lower `max_size`, where that is only a guess
    element: Declared | None = None  # a list's item, or a map's value
    fields: dict[str, Declared] = field(default_factory=dict)

    @classmethod
    def object(cls, fields: dict[str, Declared]) -> Declared:
        declared = cls(DYN, fields=fields)
        declared.type = Type("object", (), declared)
        return declared


class Overload(NamedTuple):
    member: bool
    params: tuple[Type, ...]  # the receiver first
    result: Type
    since: int
    generic: bool


@dataclass(slots=True)
class Typed:
    """A checked expression. A call's receiver, or a macro's range, is its first part."""

    kind: str  # literal, name, select, has, call, list, map or macro
    type: Type
    offset: int
    name: str = ""
    parts: tuple[Typed, ...] = ()
    value: Any = None
    overloads: tuple[Overload, ...] = ()
    binds: tuple[str, ...] = ()  # a macro's variables
    entry_types: tuple[Type, ...] = ()  # of a list's or a map's parts, with the `?` entries unwrapped

    def walk(self) -> Iterator[Typed]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node.parts
