"""cel-go's functions on lists taken as sets."""

from collections.abc import Iterator
from typing import Any

from crdgate.cel.registry import function
from crdgate.cel.values import equal

_SINCE = 29


def _cost(left: list[Any], right: list[Any]) -> int:
    return 1 + len(left) * len(right)


def _memberships(items: list[Any], pool: list[Any]) -> Iterator[bool]:
    if all(type(item) is str for item in items):
        texts = {other for other in pool if type(other) is str}
        return (item in texts for item in items)
    return (any(equal(item, other) for other in pool) for item in items)


@function("sets.contains", list, list, cost=_cost, since=_SINCE)
def contains(whole: list[Any], part: list[Any]) -> bool:
    return not part or (bool(whole) and all(_memberships(part, whole)))


@function("sets.intersects", list, list, cost=_cost, since=_SINCE)
def intersects(left: list[Any], right: list[Any]) -> bool:
    return bool(left and right) and any(_memberships(left, right))


@function("sets.equivalent", list, list, cost=lambda left, right: 1 + 2 * len(left) * len(right), since=_SINCE)
def equivalent(left: list[Any], right: list[Any]) -> bool:
    return contains(left, right) and contains(right, left)
