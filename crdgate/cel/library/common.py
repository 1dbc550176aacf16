"""What the CEL libraries share: cost functions, size limits, and `succeeds`."""

from collections.abc import Callable, Mapping
from typing import Any

from crdgate.cel.errors import CelError, TooMuchWork
from crdgate.cel.registry import traversal
from crdgate.core.syntax.quoting import utf8

# Far above what fits in a request to the server, which is 3 MiB.
MAX_CHARACTERS = 32 << 20
MAX_ITEMS = 4 << 20


def scan_cost(text: str, *_: Any) -> int:
    return traversal(text)


def double_scan_cost(text: str, *_: Any) -> int:
    return (len(text) + 4) // 5


def regex_cost(text: str, pattern_length: int) -> int:
    return (len(text) + 10) // 10 * ((pattern_length + 3) // 4)


def walk_cost(value: Any, *_: Any) -> int:
    """The cost of walking a value: a tenth of each string's bytes, rounded down, and 1 for each other scalar."""
    cost, seen, pending = 0, 0, [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            cost += len(item if item.isascii() else utf8(item)) // 10
        elif isinstance(item, bytes):
            cost += len(item) // 10
        elif isinstance(item, list | Mapping):
            seen = check_limit(seen + len(item), MAX_ITEMS)
            pending += item if isinstance(item, list) else [*item, *item.values()]
        else:
            cost += 1
    return cost


def check_limit(size: int, most: int) -> int:
    if size > most:
        raise TooMuchWork("it builds a larger value than crdgate allows")
    return size


def succeeds(construct: Callable[..., Any]) -> Callable[..., bool]:
    """Turns a constructor such as `ip` into its test, such as `isIP`."""

    def test(*arguments: Any) -> bool:
        try:
            construct(*arguments)
        except CelError:
            return False
        return True

    return test
