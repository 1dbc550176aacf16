"""cel-go's list functions, version 3."""

from functools import cmp_to_key
from itertools import accumulate, pairwise
from typing import Any

from crdgate.cel.library.aggregates import ORDERED, order
from crdgate.cel.library.costs import MOST_ITEMS, within
from crdgate.cel.registry import function, member
from crdgate.cel.values import CelError, equal

_SINCE = 34
_NEW_LIST = 11  # the call, and the making of a list


def _pairwise_cost(items: list[Any]) -> int:
    factor = 2.1 if items and type(items[0]) in (str, bytes) else 2
    return _NEW_LIST + int(len(items) ** 2 * factor)


@member("slice", list, int, int, cost=lambda *_: _NEW_LIST, result_cost=len, since=_SINCE)
def slice_of(items: list[Any], start: int, end: int) -> list[Any]:
    if start < 0 or end < 0:
        reason = "negative indexes not supported"
    elif start > end:
        reason = "start index must be less than or equal to end index"
    elif end > len(items):
        reason = f"list is length {len(items)}"
    else:
        return items[start:end]
    raise CelError(f"cannot slice({start}, {end}), {reason}")


def _flatten_cost(items: list[Any], depth: int = 1) -> int:
    return _NEW_LIST + len(items) * max(depth, 0)


@member("flatten", list, cost=_flatten_cost, since=_SINCE)
@member("flatten", list, int, cost=_flatten_cost, since=_SINCE)
def flatten(items: list[Any], depth: int = 1) -> list[Any]:
    if depth < 0:
        raise CelError("level must be non-negative")
    flat = list(items)
    for _ in range(depth):
        sizes = [len(item) for item in flat if isinstance(item, list)]
        if not sizes:
            break
        within(sum(sizes), MOST_ITEMS)
        flat = [inner for item in flat for inner in (item if isinstance(item, list) else (item,))]
    return flat


@member("sort", list, cost=_pairwise_cost, since=_SINCE)
def sort(items: list[Any]) -> list[Any]:
    return sort_by_keys(items, items)


@member("@sortByAssociatedKeys", list, list, cost=lambda _, keys: _pairwise_cost(keys), since=_SINCE)
def sort_by_keys(items: list[Any], keys: list[Any]) -> list[Any]:
    """`items.sortBy(x, f(x))` is this, with `items.map(x, f(x))` as the keys.

    Ties keep their order. The server's do too in a list of up to 12; past that their order is Go's secret.
    """
    if keys and type(keys[0]) not in ORDERED:
        raise CelError("list elements must be comparable")
    if len(set(map(type, keys))) > 1:
        raise CelError("list elements must have the same type")
    # A NaN ties with everything, so nothing moves past one.
    walls = accumulate(int(key != key or before != before) for before, key in pairwise([None, *keys]))
    ranks = list(zip(walls, map(cmp_to_key(order), keys), strict=True))
    return [items[index] for index in sorted(range(len(items)), key=ranks.__getitem__)]


@function("lists.range", int, cost=lambda size: _NEW_LIST + max(size, 0), since=_SINCE)
def range_of(size: int) -> list[int]:
    return list(range(within(size, MOST_ITEMS)))


@member("reverse", list, cost=lambda items: _NEW_LIST + len(items), since=_SINCE)
def reverse(items: list[Any]) -> list[Any]:
    return items[::-1]


@member("distinct", list, cost=_pairwise_cost, since=_SINCE)
def distinct(items: list[Any]) -> list[Any]:
    kept: list[Any] = []
    for item in items:
        if not any(equal(item, other) for other in kept):
            kept.append(item)
    return kept
