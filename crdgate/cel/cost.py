"""Counts what an evaluation costs, in the server's units."""

from collections.abc import Mapping
from typing import Any

from crdgate.cel.errors import CostExceeded, TooMuchWork
from crdgate.cel.values import Optional

CALL_LIMIT = 1_000_000
OBJECT_LIMIT = 10_000_000
WORK_LIMIT = 10_000_000
_SCALARS = frozenset((str, int, bool, float, bytes, type(None)))


class Meter:
    """The cost and work left for one evaluation.

    The server charges almost nothing to compare deep values or to join lists, so crdgate limits those as `work`.
    """

    __slots__ = ("left", "typed", "work")

    def __init__(self, left: int, work: int, typed: bool = False) -> None:
        self.left, self.work, self.typed = left, work, typed

    def spend(self, cost: int) -> None:
        self.left -= cost
        if self.left < 0:
            raise CostExceeded

    def spend_if_typed(self, cost: int) -> None:
        """The server charges `+`, `<` and `in` by size only when its type checker has settled the overload."""
        if self.typed:
            self.spend(cost)
        else:
            self.spend(min(cost, 1))
            self.spend_work(cost)

    def spend_work(self, steps: int) -> None:
        self.work -= steps
        if self.work < 0:
            raise TooMuchWork("it handles more values than crdgate allows")

    def read(self, value: Any) -> None:
        """Counts as work every item in a value that is about to be read in full."""
        pending = [value]
        while pending:
            value = pending.pop()
            if type(value) is Optional:
                pending.append(value.value)
            elif isinstance(value, list | dict | Mapping):
                self.spend_work(len(value))
                items = value if isinstance(value, list) else value.values()
                pending += [item for item in items if type(item) not in _SCALARS]


class Budget:
    """The cost that all expressions run on one object may have together.

    Generated code draws rough costs from `allowance`, a hundredth of the total. Once that is spent the interpreter
    takes over and counts exactly, so only an exact count ever refuses an object.
    """

    __slots__ = ("allowance", "left", "work")

    def __init__(self, total: int = OBJECT_LIMIT) -> None:
        self.left, self.work = total, WORK_LIMIT
        self.allowance = Meter(min(total, OBJECT_LIMIT) // 100, WORK_LIMIT // 100)
