"""The macros that bind variables. Each charges what its expansion costs on the server."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from crdgate.cel.errors import CelError
from crdgate.cel.nodes import EvalFrame, Node
from crdgate.cel.operators import as_optional, truth
from crdgate.cel.registry import dispatcher, overloads
from crdgate.cel.values import NONE, Optional, no_overload

# By name and number of arguments: how many variables, whether a condition follows them, and whether a body does.
SHAPES: dict[tuple[str, int], tuple[int, bool, bool]] = {
    (name, variables + condition + body): (variables, condition, body)
    for names, variables, condition, body in (
        ("all exists exists_one filter", 1, True, False),
        ("all exists exists_one existsOne", 2, True, False),
        ("map sortBy optMap optFlatMap", 1, False, True),
        ("map", 1, True, True),
        ("transformList transformMap transformMapEntry", 2, False, True),
        ("transformList transformMap transformMapEntry", 2, True, True),
    )
    for name in names.split()
}


class Macro(Node):
    def __init__(self, name: str, source: Node, slots: list[int], condition: Node | None, body: Node | None) -> None:
        self.name, self.source, self.slots, self.condition, self.body = name, source, slots, condition, body

    def run(self, frame: EvalFrame) -> Any:
        return _RUNNERS[self.name](self, frame, self.source.run(frame))

    def steps(self, frame: EvalFrame, source: Any) -> Iterator[Any]:
        """Binds the variables to each item, and yields the value of the first variable."""
        if not isinstance(source, list | Mapping):
            raise no_overload(self.name, source)
        first, second = self.slots[0], self.slots[-1]
        for item in range(len(source)) if first != second and isinstance(source, list) else source:
            frame.locals[first] = item
            if first != second:
                frame.locals[second] = source[item]
            yield item

    def filtered(self, frame: EvalFrame, source: Any, cost: int) -> Iterator[tuple[Any, Any]]:
        """Yields the first variable and the body's value for each item that meets the condition."""
        for item in self.steps(frame, source):
            frame.meter.spend_work(1)
            if self.condition is None or truth(self.condition.run(frame)):
                value = item if self.body is None else self.body.run(frame)
                frame.meter.spend(cost)
                yield item, value


def _quantify(macro: Macro, frame: EvalFrame, source: Any) -> bool:
    assert macro.condition is not None
    decisive, failure = macro.name == "exists", None
    for _ in macro.steps(frame, source):
        frame.meter.spend(3 + decisive)
        try:
            if truth(macro.condition.run(frame)) is decisive:
                return decisive
        except CelError as error:
            failure = failure or error
    if failure:
        raise failure
    frame.meter.spend(1)
    return not decisive


def _exists_one(macro: Macro, frame: EvalFrame, source: Any) -> bool:
    return sum(1 for _ in macro.filtered(frame, source, 2)) == 1


def _collect(macro: Macro, frame: EvalFrame, source: Any) -> list[Any]:
    return [value for _, value in macro.filtered(frame, source, 12 + (macro.body is None))]


def _transform_map(macro: Macro, frame: EvalFrame, source: Any) -> dict[Any, Any]:
    return dict(macro.filtered(frame, source, 3))


def _transform_entries(macro: Macro, frame: EvalFrame, source: Any) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for _, entries in macro.filtered(frame, source, 2):
        if not isinstance(entries, Mapping):
            raise no_overload(macro.name, entries)
        frame.meter.spend_work(len(entries))
        for key in entries:
            if key in merged:
                raise CelError(f"insert failed: key {key} already exists")
            merged[key] = entries[key]
    return merged


def _sort_by(macro: Macro, frame: EvalFrame, source: Any) -> Any:
    keys = _collect(macro, frame, source)
    return dispatcher("sortBy", overloads("@sortByAssociatedKeys", True))(frame.meter, source, keys)


def _map_optional(macro: Macro, frame: EvalFrame, source: Any) -> Optional:
    assert macro.body is not None
    frame.meter.spend(1)
    if not as_optional(source).present:
        return NONE
    frame.locals[macro.slots[0]] = source.value
    value = macro.body.run(frame)
    return Optional(value) if macro.name == "optMap" else as_optional(value)


_RUNNERS: dict[str, Callable[[Macro, EvalFrame, Any], Any]] = {
    "all": _quantify,
    "exists": _quantify,
    "exists_one": _exists_one,
    "existsOne": _exists_one,
    "filter": _collect,
    "map": _collect,
    "transformList": _collect,
    "transformMap": _transform_map,
    "transformMapEntry": _transform_entries,
    "sortBy": _sort_by,
    "optMap": _map_optional,
    "optFlatMap": _map_optional,
}
