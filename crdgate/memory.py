"""What earlier runs of one repository worked out, kept by a process that lives long enough to use it again.

A key holds everything that its value depends on, so nothing is ever invalidated: what is no longer asked for ages out.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

Value = TypeVar("Value")

PARSED = 8  # bytes in memory for a byte of YAML, with its text
ENTRY_BYTES = 400
_LEAST_GROWTH = 4 * 2**20


class Memory:
    """Weights are estimates, in bytes. Whoever gets a value shares it with later runs, and must not change it."""

    def __init__(self) -> None:
        self.weight = 0
        self._used: dict[Hashable, tuple[Any, int]] = {}  # since it last aged
        self._unused: dict[Hashable, tuple[Any, int]] = {}
        self._weight_when_aged = 0
        self._weighing = threading.Lock()

    def get(self, key: Hashable) -> Any:
        """None if it is not known."""
        if (entry := self._used.get(key)) is None:
            if (entry := self._unused.pop(key, None)) is None:
                return None
            self._used[key] = entry
        return entry[0]

    def get_each(self, keys: Iterable[Hashable]) -> list[Any]:
        used = self._used.get
        return [entry[0] if (entry := used(key)) else self.get(key) for key in keys]

    def keep(self, key: Hashable, value: object, weight: int = 0) -> None:
        with self._weighing:
            replaced = self._used.get(key) or self._unused.pop(key, None)
            self._used[key] = value, weight + ENTRY_BYTES
            self.weight += weight + ENTRY_BYTES - (replaced[1] if replaced else 0)

    def age(self) -> None:
        """Each time that it has grown by a quarter, it drops what was not used since the time before."""
        if self.weight - self._weight_when_aged > max(self._weight_when_aged // 4, _LEAST_GROWTH):
            self._used, self._unused = {}, self._used
            self.weight = self._weight_when_aged = sum(weight for _, weight in self._unused.values())

    def clear(self) -> None:
        self._used, self._unused = {}, {}
        self.weight = self._weight_when_aged = 0


def recalled(memory: Memory | None, key: Hashable, work: Callable[[], Value], weight: int = 0) -> Value:
    if memory is None:
        return work()
    value: Value | None = memory.get(key)
    if value is None:
        memory.keep(key, value := work(), weight)
    return value
