"""The functions that an expression may call, and the choice of an overload by the values at hand."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from crdgate.cel.cost import Meter
from crdgate.cel.values import CelValue, no_overload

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


# These take a list without reading all of it.
_SHALLOW = frozenset(("dyn", "type", "first", "last", "optional.of", "optional.ofNonZeroValue"))


def dispatcher(name: str, overloads: list[Overload]) -> Callable[..., Any]:
    chosen: dict[tuple[type, ...], tuple[Overload, bool]] = {}

    def call(meter: Meter, *args: Any) -> Any:
        kinds = tuple(map(type, args))
        if kinds not in chosen:
            if (found := next((each for each in overloads if each.takes(kinds)), None)) is None:
                raise no_overload(name, *args)
            chosen[kinds] = found, name not in _SHALLOW and any(issubclass(kind, list) for kind in kinds)
        overload, reads_lists = chosen[kinds]
        if reads_lists:
            meter.read(list(args))
        meter.spend(1 if overload.cost is None else overload.cost(*args))
        result = overload.run(*args)
        if overload.result_cost is not None:
            meter.spend(overload.result_cost(result))
        return result

    return call
