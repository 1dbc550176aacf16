"""The registry of CEL functions, and the choice of an overload by the types of the arguments.

    @member("lowerAscii", str, cost=scan_cost)
    def lower_ascii(text: str) -> str: ...

A function signals failure with `CelError`, and never changes its arguments. Decorators may be stacked. A library
function must also be listed in `crdgate.cel.library`.
"""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from crdgate.cel.cost import Meter
from crdgate.cel.library import MODULES
from crdgate.cel.values import CelValue, no_overload

Implementation = TypeVar("Implementation", bound=Callable[..., Any])
# `object` takes any value, `list` any list, `dict` any map; other types match exactly. A tuple is a choice.
Parameter = type | tuple[type, ...]

# These take a list without reading all of it.
_SHALLOW = frozenset(("dyn", "type", "first", "last", "optional.of", "optional.ofNonZeroValue"))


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
        return any(_fits(kind, choice) for choice in wanted)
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


member = partial(function, is_member=True)  # registers `receiver.name(...)`


def traversal(value: Any) -> int:
    """The cost of reading a string or bytes once: a tenth of its length, rounded up."""
    return (len(value) + 9) // 10


def overloads(name: str, is_member: bool) -> list[Overload]:
    """Returns the registry's own list, to which a library that is imported later may add, as for `string(ip)`."""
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
    for module in MODULES.get(name, ()):
        import_module(f"crdgate.cel.library.{module}")


def dispatcher(name: str, overloads: list[Overload]) -> Callable[..., Any]:
    chosen: dict[tuple[type, ...], tuple[Overload, bool]] = {}

    def call(meter: Meter, *args: Any) -> Any:
        kinds = tuple(map(type, args))
        if kinds not in chosen:
            if (found := next((overload for overload in overloads if overload.takes(kinds)), None)) is None:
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
