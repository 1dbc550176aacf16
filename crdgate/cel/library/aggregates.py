"""Kubernetes' own functions on lists."""

from itertools import pairwise
from typing import Any

from crdgate.cel.library.costs import walk
from crdgate.cel.registry import member
from crdgate.cel.values import (
    CelError,
    Duration,
    Timestamp,
    UInt,
    checked_int,
    checked_uint,
    compare,
    equal,
    no_overload,
)

ORDERED = frozenset((int, UInt, float, bool, str, bytes, Duration, Timestamp))


def order(left: Any, right: Any) -> int:
    """The server's list functions take a pair that cannot be ordered as a tie."""
    try:
        return compare(left, right)
    except CelError:
        return 0


def _check_ordered(name: str, items: list[Any]) -> None:
    if not ORDERED.issuperset(map(type, items)):
        raise no_overload(name, items)


@member("isSorted", list, cost=walk)
def is_sorted(items: list[Any]) -> bool:
    _check_ordered("isSorted", items[:1])
    for left, right in pairwise(items):
        _check_ordered("isSorted", [right])
        if order(left, right) > 0:
            return False
    return True


@member("sum", list, cost=walk)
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
        if order(best, item) == worse:
            best = item
    return best


@member("min", list, cost=walk)
def least(items: list[Any]) -> Any:
    return _extreme("min", items, 1)


@member("max", list, cost=walk)
def greatest(items: list[Any]) -> Any:
    return _extreme("max", items, -1)


@member("indexOf", list, object, cost=walk)
def index_of(items: list[Any], wanted: Any) -> int:
    return next((index for index, item in enumerate(items) if equal(item, wanted)), -1)


@member("lastIndexOf", list, object, cost=walk)
def last_index_of(items: list[Any], wanted: Any) -> int:
    return next((index for index in reversed(range(len(items))) if equal(items[index], wanted)), -1)
