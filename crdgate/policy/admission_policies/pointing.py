"""Finds the field that a failed expression is about."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any

from crdgate.cel import ast
from crdgate.core.findings import FieldPath
from crdgate.policy.admission_policies.doubt import Doubts, peek, replaced
from crdgate.policy.admission_policies.expressions import Expression

_EACH = -1  # in a path, any item of a list
_MOST_ITEMS_TRIED = 20
_LOOPS = frozenset(("all", "exists", "exists_one", "filter", "map"))
Names = dict[str, FieldPath]


def field_of(
    expression: Expression, variables: dict[str, Expression], value: Any, fails: Callable[[Any], bool], met: Doubts
) -> FieldPath:
    """The deepest field that holds all that it reads of `value`. `fails` tries it on another object."""
    names: Names = {"object": ()}
    read: dict[str, set[FieldPath]] = {}
    for name, variable in variables.items():
        read[f"variables.{name}"] = set(_reads(variable.tree, names, read))
        if (alias := _path(variable.tree, names)) is not None:
            names[f"variables.{name}"] = alias
    paths = set(_reads(expression.tree, names, read))
    leaves = [path for path in paths if not any(path != other and other[: len(path)] == path for other in paths)]
    shared = tuple(steps[0] for steps in takewhile(lambda steps: len(set(steps)) == 1, zip(*leaves, strict=False)))

    found: list[str | int] = []
    for at, step in enumerate(shared):
        if step == _EACH:
            # The item to blame is the first that fails alone, where the empty list passes.
            where = tuple(0 if each == _EACH else each for each in shared[:at])
            listed = peek(value, *where)
            if type(listed) is not list or fails(replaced(value, where, [], met)):
                break
            trials = (replaced(value, where, [item], met) for item in listed[:_MOST_ITEMS_TRIED])
            if (blamed := next(((i, trial) for i, trial in enumerate(trials) if fails(trial)), None)) is None:
                break
            step, value = blamed
        found.append(step)
    return tuple(found)


def _path(node: ast.Expr, names: Names) -> FieldPath | None:
    if (name := ast.dotted_name(node)) in names:
        return names[name]
    if isinstance(node, ast.Select):
        parent = _path(node.operand, names)
        return None if parent is None else (*parent, node.field)
    if isinstance(node, ast.Call) and node.function in ("_[_]", "_[?_]") and isinstance(node.args[1], ast.Literal):
        parent, key = _path(node.args[0], names), node.args[1].value
        return (*parent, key) if parent is not None and (type(key) is str or (type(key) is int and key >= 0)) else None
    if isinstance(node, ast.Call) and node.function == "orValue" and node.target:
        return _path(node.target, names)
    return None


def _reads(node: ast.Expr, names: Names, read: dict[str, set[FieldPath]]) -> Iterator[FieldPath]:
    if (path := _path(node, names)) is not None:
        yield path
    elif (name := ast.dotted_name(node)) in read:
        yield from read[name]
    else:
        if isinstance(node, ast.Call) and node.function in _LOOPS and node.target and len(node.args) == 2:
            source, item = _path(node.target, names), ast.dotted_name(node.args[0])
            if source is not None and item:
                names = {**names, item: (*source, _EACH)}
        for child in ast.children(node):
            yield from _reads(child, names, read)
