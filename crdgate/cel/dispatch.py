"""Chooses a function's overload by the values at hand, and charges for the call."""

from collections.abc import Callable
from typing import Any

from crdgate.cel.cost import Meter
from crdgate.cel.registry import Overload
from crdgate.cel.values import no_overload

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
