"""Functions on lists: Kubernetes' own, cel-go's (version 3), and cel-go's on lists taken as sets."""

from collections.abc import Iterator
from functools import cmp_to_key
from itertools import accumulate, pairwise
from typing import Any

from crdgate.cel.errors import CelError
from crdgate.cel.library.common import MAX_ITEMS, check_limit, walk_cost
from crdgate.cel.registry import function, member
from crdgate.cel.values import (
    Duration,
    Timestamp,
    UInt,
    checked_int,
    checked_uint,
    compare,
    equal,
    no_overload,
)

_ORDERED = frozenset((int, UInt, float, bool, str, bytes, Duration, Timestamp))

_LISTS_SINCE = 34
_NEW_LIST = 11  # the cost of the call, and of creating a list

_SETS_SINCE = 29


def _order(left: Any, right: Any) -> int:
    """Compares two items. The server's list functions treat a pair that cannot be ordered as equal."""
    try:
        return compare(left, right)
    except CelError:
        return 0


def _check_ordered(name: str, items: list[Any]) -> None:
    if not _ORDERED.issuperset(map(type, items)):
        raise no_overload(name, items)


@member("isSorted", list, cost=walk_cost)
def is_sorted(items: list[Any]) -> bool:
    _check_ordered("isSorted", items[:1])
    for left, right in pairwise(items):
        _check_ordered("isSorted", [right])
        if _order(left, right) > 0:
            return False
    return True


@member("sum", list, cost=walk_cost)
def total(items: list[Any]) -> Any:
    if not items:
        return 0
    kind = type(items[0])
    if kind not in (int, UInt, float, Duration) or any(type(item) is not kind for item in items):
        raise no_overload("sum", items)
    result: Any = 0
    for item in items:
        if kind is float:
            result += item
        elif kind is UInt:
            result = checked_uint(result + item)
        else:
            result = checked_int(result + (item.nanos if kind is Duration else item))
    return Duration(result) if kind is Duration else result


def _extreme(name: str, items: list[Any], worse: int) -> Any:
    if not items:
        raise CelError(f"{name} called on empty list")
    _check_ordered(name, items)
    best = items[0]
    for item in items:
        if _order(best, item) == worse:
            best = item
    return best


@member("min", list, cost=walk_cost)
def least(items: list[Any]) -> Any:
    return _extreme("min", items, 1)


@member("max", list, cost=walk_cost)
def greatest(items: list[Any]) -> Any:
    return _extreme("max", items, -1)


@member("indexOf", list, object, cost=walk_cost)
def index_of(items: list[Any], wanted: Any) -> int:
    return next((index for index, item in enumerate(items) if equal(item, wanted)), -1)


@member("lastIndexOf", list, object, cost=walk_cost)
def last_index_of(items: list[Any], wanted: Any) -> int:
    return next((index for index in reversed(range(len(items))) if equal(items[index], wanted)), -1)


@member("includes", object, object, cost=walk_cost, since=37)
def includes(target: Any, wanted: Any) -> bool:
    return any(equal(item, wanted) for item in (target if isinstance(target, list) else [target]))


def _pairwise_cost(items: list[Any]) -> int:
    factor = 2.1 if items and type(items[0]) in (str, bytes) else 2
    return _NEW_LIST + int(len(items) ** 2 * factor)


@member("slice", list, int, int, cost=lambda *_: _NEW_LIST, result_cost=len, since=_LISTS_SINCE)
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


@member("flatten", list, cost=_flatten_cost, since=_LISTS_SINCE)
@member("flatten", list, int, cost=_flatten_cost, since=_LISTS_SINCE)
def flatten(items: list[Any], depth: int = 1) -> list[Any]:
    if depth < 0:
        raise CelError("level must be non-negative")
    flat = list(items)
    for _ in range(depth):
        sizes = [len(item) for item in flat if isinstance(item, list)]
        if not sizes:
            break
        check_limit(sum(sizes), MAX_ITEMS)
        flat = [inner for item in flat for inner in (item if isinstance(item, list) else (item,))]
    return flat


@member("sort", list, cost=_pairwise_cost, since=_LISTS_SINCE)
def sort(items: list[Any]) -> list[Any]:
    return sort_by_keys(items, items)


@member("@sortByAssociatedKeys", list, list, cost=lambda _, keys: _pairwise_cost(keys), since=_LISTS_SINCE)
def sort_by_keys(items: list[Any], keys: list[Any]) -> list[Any]:
    """`items.sortBy(x, f(x))` is this, with `items.map(x, f(x))` as the keys.

    Ties keep their order. The server's do too in a list of up to 12; beyond that Go's sort is not stable.
    """
    if keys and type(keys[0]) not in _ORDERED:
        raise CelError("list elements must be comparable")
    if len(set(map(type, keys))) > 1:
        raise CelError("list elements must have the same type")
    # A NaN ties with everything, so nothing moves past one.
    segments = accumulate(int(key != key or before != before) for before, key in pairwise([None, *keys]))
    ranks = list(zip(segments, map(cmp_to_key(_order), keys), strict=True))
    return [items[index] for index in sorted(range(len(items)), key=ranks.__getitem__)]


@function("lists.range", int, cost=lambda size: _NEW_LIST + max(size, 0), since=_LISTS_SINCE)
def range_of(size: int) -> list[int]:
    return list(range(check_limit(size, MAX_ITEMS)))


@member("reverse", list, cost=lambda items: _NEW_LIST + len(items), since=_LISTS_SINCE)
def reverse(items: list[Any]) -> list[Any]:
    return items[::-1]


@member("distinct", list, cost=_pairwise_cost, since=_LISTS_SINCE)
def distinct(items: list[Any]) -> list[Any]:
    kept: list[Any] = []
    for item in items:
        if not any(equal(item, other) for other in kept):
            kept.append(item)
    return kept


def _sets_cost(left: list[Any], right: list[Any]) -> int:
    return 1 + len(left) * len(right)


def _memberships(items: list[Any], pool: list[Any]) -> Iterator[bool]:
    if all(type(item) is str for item in items):
        texts = {other for other in pool if type(other) is str}
        return (item in texts for item in items)
    return (any(equal(item, other) for other in pool) for item in items)


@function("sets.contains", list, list, cost=_sets_cost, since=_SETS_SINCE)
def contains(whole: list[Any], part: list[Any]) -> bool:
    return not part or (bool(whole) and all(_memberships(part, whole)))


@function("sets.intersects", list, list, cost=_sets_cost, since=_SETS_SINCE)
def intersects(left: list[Any], right: list[Any]) -> bool:
    return bool(left and right) and any(_memberships(left, right))


@function("sets.equivalent", list, list, cost=lambda left, right: 1 + 2 * len(left) * len(right), since=_SETS_SINCE)
def equivalent(left: list[Any], right: list[Any]) -> bool:
    return contains(left, right) and contains(right, left)
