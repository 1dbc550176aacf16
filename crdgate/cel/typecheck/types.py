"""CEL's static types, the typed syntax tree, and type unification."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from crdgate.cel.errors import CelCompileError


class CelTypeError(CelCompileError):
    """The expression fails type checking."""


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
    """The declaration of a value: its type, and how large it and its parts can be."""

    type: Type
    max_size: int = 0
    missing_bound: str = ""  # the keyword that would lower `max_size`, if that is only assumed
    element: Declared | None = None  # a list's item, or a map's value
    fields: dict[str, Declared] = field(default_factory=dict)

    @classmethod
    def object(cls, fields: dict[str, Declared]) -> Declared:
        declared = cls(DYN, fields=fields)
        declared.type = Type("object", (), declared)
        return declared


class Signature(NamedTuple):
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
    overloads: tuple[Signature, ...] = ()
    binds: tuple[str, ...] = ()  # a macro's variables
    entry_types: tuple[Type, ...] = ()  # of a list's or a map's parts, with the `?` entries unwrapped

    def walk(self) -> Iterator[Typed]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node.parts


_NEVER_NULL = frozenset("bool int uint double string bytes list map type".split())


class Bindings:
    """The types that type variables are bound to so far."""

    def __init__(self) -> None:
        self._bound: dict[str, Type] = {}
        self._undo: list[tuple[str, Type | None]] = []
        self._count = 0

    def fresh(self) -> Type:
        self._count += 1
        return Type(f"?{self._count}")

    def instantiate(self, types: Sequence[Type]) -> list[Type]:
        """Returns a generic signature with fresh type variables."""
        self._count += 1
        return [self._renamed(kind) for kind in types]

    def _renamed(self, kind: Type) -> Type:
        if kind.params:
            return Type(kind.name, tuple(map(self._renamed, kind.params)))
        return Type(f"{kind.name}{self._count}") if kind.is_variable else kind

    def resolve(self, kind: Type, *, final: bool = False) -> Type:
        while kind.name in self._bound:
            kind = self._bound[kind.name]
        if kind.params:
            return Type(kind.name, tuple(self.resolve(param, final=final) for param in kind.params))
        return DYN if final and kind.is_variable else kind

    def assign(self, given: Sequence[Type], wanted: Sequence[Type]) -> bool:
        """Unifies the types pair by pair, and returns whether all fit. If not, it binds nothing."""
        self._undo.clear()
        if all(map(self._fits, given, wanted)):
            return True
        for name, before in reversed(self._undo):
            if before is None:
                del self._bound[name]
            else:
                self._bound[name] = before
        return False

    def _fits(self, given: Type, wanted: Type) -> bool:
        if given == wanted:
            return True
        if wanted.is_variable:
            if self._bind(wanted, given):
                return True
            if wanted.name in self._bound:
                return False
        if given.is_variable:
            return self._bind(given, wanted)
        if DYN in (given, wanted):
            return True
        if NULL in (given, wanted):
            return _NEVER_NULL.isdisjoint((given.name, wanted.name))
        if given.name != wanted.name or given.declared is not wanted.declared:
            return False
        return given.name == "type" or all(map(self._fits, given.params, wanted.params))

    def _bind(self, variable: Type, kind: Type) -> bool:
        before = self._bound.get(variable.name)
        if before is not None:
            if not self._fits(kind, before):
                return False
            kind = most_general(kind, before)
        if self._occurs(variable, kind):
            return before is not None
        self._undo.append((variable.name, before))
        self._bound[variable.name] = kind
        return True

    def _occurs(self, variable: Type, kind: Type) -> bool:
        if kind.name in self._bound and kind != variable:
            return self._occurs(variable, self._bound[kind.name])
        return kind == variable or any(self._occurs(variable, param) for param in kind.params)


def most_general(one: Type, other: Type) -> Type:
    return one if _covers(one, other) else other


def _covers(one: Type, other: Type) -> bool:
    if one == DYN or one.is_variable:
        return True
    if one.name != other.name or one.declared is not other.declared:
        return False
    return one.name == "type" or all(map(_covers, one.params, other.params))
