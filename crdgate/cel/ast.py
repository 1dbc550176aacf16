"""The syntax tree. `offset` counts characters from the start of the source.

Operators are calls, under CEL's own names: `_+_`, `_==_`, `_&&_`, `!_`, `-_`, `@in`, `_[_]`, `_[?_]`, `_?_:_`.
Macros (`has`, `all`, `map`...) are plain calls too, and `a.b.f(x)` is a call of `f` on `a.b` even when
`a.b` is a namespace.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple


class Literal(NamedTuple):
    offset: int
    value: Any  # None, bool, int, UInt, float, str or bytes


class Ident(NamedTuple):
    offset: int
    name: str


class Select(NamedTuple):
    offset: int
    operand: Expr
    field: str
    optional: bool = False  # a.?b


class Call(NamedTuple):
    offset: int
    function: str
    args: tuple[Expr, ...]
    target: Expr | None = None  # the receiver of a member call


class Entry(NamedTuple):
    key: Expr | None  # None in a list; a string literal in a struct
    value: Expr
    optional: bool = False  # [?a], {?k: v}


class ListExpr(NamedTuple):
    offset: int
    entries: tuple[Entry, ...]


class MapExpr(NamedTuple):
    offset: int
    entries: tuple[Entry, ...]


class StructExpr(NamedTuple):
    offset: int
    type_name: str
    entries: tuple[Entry, ...]


Expr = Literal | Ident | Select | Call | ListExpr | MapExpr | StructExpr


def children(node: Expr) -> tuple[Expr, ...]:
    if isinstance(node, Call):
        return node.args if node.target is None else (node.target, *node.args)
    if isinstance(node, Select):
        return (node.operand,)
    if isinstance(node, Literal | Ident):
        return ()
    return tuple(part for entry in node.entries for part in (entry.key, entry.value) if part is not None)


def walk(node: Expr) -> Iterator[Expr]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(children(node))


def dotted_name(node: Expr | None) -> str | None:
    """Returns `a.b.c` if the node is only a chain of names, else None."""
    fields = []
    while isinstance(node, Select) and not node.optional:
        fields.append(node.field)
        node = node.operand
    return ".".join([node.name, *reversed(fields)]) if isinstance(node, Ident) else None
