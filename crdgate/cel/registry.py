"""The functions that an expression may call.

    @member("lowerAscii", str, cost=lambda text: traversal(text))
    def lower_ascii(text: str) -> str: ...

    @function("sets.contains", list, list, cost=lambda a, b: 1 + len(a) * len(b), since=29)
    def contains(a, b): ...

A function signals failure with `CelError`, and never changes its arguments. Decorators may be stacked.
`crdgate.cel.library.MODULES` maps a function's or a type's name to the library modules that register it, so that
each is imported only when an expression needs it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from crdgate.cel.values import CelValue

Implementation = TypeVar("Implementation", bound=Callable[..., Any])
# `object` takes any value, `list` any list, `dict` any map; other types match exactly. A tuple is a choice.
Parameter = type | tuple[type, ...]


class Overload(NamedTuple):
    parameters: tuple[Parameter, ...]  # a member's receiver comes first
    run: Callable[..., Any]
    cost: Callable[..., int] | None  # from the arguments, charged before the call; None is 1
    result_cost: Callable[[Any], int] | None  # from the result, charged on top
    since: int  # the first Kubernetes minor that has it

    def takes(self, kinds: tuple[type, ...]) -> bool:
        return len(kinds) == len(self.parameters) and all(map(_fits, kinds, self.parameters))


def _fits(kind: type, wanted: Parameter) -> bool:
    if isinstance(wanted, tuple):
        return any(_fits(kind, each) for each in wanted)
    return kind is wanted or (wanted is not int and issubclass(kind, Mapping if wanted is dict else wanted))


_OVERLOADS: dict[tuple[str, bool], list[Overload]] = {}


def function(
    name: str,
    *parameters: Parameter,
    cost: Callable[..., int] | None = None,
    result_cost: Callable[[Any], int] | None = None,
    since: int = 0,
    is_member: bool = False,
) -> Callable[[Implementation], Implementation]:
    """Registers `name(...)`. The name may hold dots. A cost must never be above the server's."""

    def register(run: Implementation) -> Implementation:
        _OVERLOADS.setdefault((name, is_member), []).append(Overload(parameters, run, cost, result_cost, since))
        return run

    return register


def member(
    name: str,
    *parameters: Parameter,
    cost: Callable[..., int] | None = None,
    result_cost: Callable[[Any], int] | None = None,
    since: int = 0,
) -> Callable[[Implementation], Implementation]:
    """Registers `receiver.name(...)`."""
    return function(name, *parameters, cost=cost, result_cost=result_cost, since=since, is_member=True)


def traversal(value: Any) -> int:
    """The cost of reading a string or bytes once: a tenth of its length, rounded up."""
    return (len(value) + 9) // 10


def overloads(name: str, is_member: bool) -> list[Overload]:
    """The live list: a library that is imported later may add to it, as for `string(ip)`."""
    _load(name)
    return _OVERLOADS.get((name, is_member), [])


def is_library_type(name: str) -> bool:
    _load(name)
    pending = [CelValue]
    while pending:
        kind = pending.pop()
        if getattr(kind, "type_name", None) == name:
            return True
        pending += kind.__subclasses__()
    return False


def _load(name: str) -> None:
    modules = import_module("crdgate.cel.library").MODULES.get(name, ())
    for module in (modules,) if isinstance(modules, str) else modules:
        import_module(f"crdgate.cel.library.{module}")
