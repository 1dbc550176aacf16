"""Operators and literals at run time. Each takes the meter first, and charges what the server would."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from crdgate.cel.cost import Meter
from crdgate.cel.errors import CelError, NoSuchKey
from crdgate.cel.values import (
    INT_MAX,
    INT_MIN,
    NONE,
    NUMBERS,
    CustomList,
    Duration,
    InvalidValue,
    Optional,
    Timestamp,
    UInt,
    checked_int,
    checked_timestamp,
    checked_uint,
    compare,
    equal,
    no_overload,
)

_ABSENT = object()
_KEYS = frozenset((str, int, UInt, bool, float))
_MAPS = (dict, Mapping)  # the first is quicker to test


def truth(value: Any) -> bool:
    if type(value) is not bool:
        raise no_overload("condition", value)
    return value


def readable(value: Any) -> Any:
    if type(value) is InvalidValue:
        raise CelError(value.reason)
    return value


def _find(container: Any, key: Any) -> Any:
    kind = type(key)
    if isinstance(container, _MAPS):
        if kind not in _KEYS or key not in container:
            return _ABSENT
        # Python takes true for 1 and false for 0.
        if kind is not str and key in (0, 1) and not any(equal(key, existing) for existing in container):
            return _ABSENT
        return readable(container[key])
    if isinstance(container, list) and kind in NUMBERS and (kind is not float or key.is_integer()):
        return readable(container[int(key)]) if 0 <= key < len(container) else _ABSENT
    if kind is str and not isinstance(container, list | InvalidValue):
        return _ABSENT
    raise no_overload("_[_]", container, key)


def index(container: Any, key: Any) -> Any:
    """Both `a[b]` and `a.b`."""
    if type(container) is Optional:
        return optional_index(container, key)
    if (value := _find(container, key)) is _ABSENT:
        if type(key) not in _KEYS:
            raise no_overload("_[_]", container, key)
        raise CelError(f"index out of bounds: {key}") if isinstance(container, list) else NoSuchKey(str(key)[:200])
    return value


def optional_index(container: Any, key: Any) -> Optional:
    if type(container) is Optional:
        container = container.value if container.present else _ABSENT
    value = _ABSENT if container is _ABSENT else _find(container, key)
    return NONE if value is _ABSENT else Optional(value)


def equals(meter: Meter, left: Any, right: Any) -> bool:
    kind = type(left)
    if kind is type(right) and (kind is str or kind is bytes):
        meter.spend((min(len(left), len(right)) + 9) // 10)
        return bool(left == right)
    if kind not in _KEYS:
        sizes = _size(left), _size(right)
        meter.spend((min(sizes) + 9) // 10)
        if sizes[0] == sizes[1]:
            meter.read(left)
    else:
        meter.spend(int(left != "" and right != ""))
    return equal(left, readable(right))


def differs(meter: Meter, left: Any, right: Any) -> bool:
    """The server takes a comparison that fails inside a list or map for a difference."""
    left, right = readable(left), readable(right)
    try:
        return not equals(meter, left, right)
    except CelError:
        return True


def _size(value: Any) -> int:
    if type(value) is Optional:
        return _size(value.value)
    return len(value) if isinstance(value, (str, bytes, list, *_MAPS)) else 1


def order(meter: Meter, left: Any, right: Any) -> int:
    if type(left) in (str, bytes) and type(left) is type(right):
        meter.spend_if_typed((min(len(left), len(right)) + 9) // 10)
    else:
        meter.spend(1)
    return compare(left, right)


def is_in(meter: Meter, item: Any, container: Any) -> bool:
    if isinstance(container, _MAPS):
        meter.spend(1)
        return _find(container, item) is not _ABSENT
    if not isinstance(container, list):
        raise no_overload("@in", item, container)
    meter.spend_if_typed(len(container))
    if type(readable(item)) not in _KEYS:
        meter.read(container)
    elif type(item) is str:
        with suppress(CelError):
            return item in container
    failure = None
    for element in container:
        try:
            if equal(element, item):
                return True
        except CelError as error:  # a later match wins over an item that cannot be read
            failure = failure or error
    if failure:
        raise failure
    return False


def is_in_constants(meter: Meter, item: Any, container: list[Any]) -> bool:
    """The server looks a value up in a constant list at no cost."""
    if type(item) is str:
        return item in container
    if type(readable(item)) not in _KEYS:
        meter.read(container)
    return any(equal(item, element) for element in container)


def add(meter: Meter, left: Any, right: Any) -> Any:
    kind, other = type(left), type(right)
    if kind is other and (kind is str or kind is bytes):
        meter.spend_if_typed((len(left) + len(right) + 9) // 10)
        return left + right
    meter.spend(1)
    if kind is other and kind in NUMBERS:
        return _in_range(kind, left + right)
    if isinstance(left, list) and isinstance(right, list):
        meter.spend_work(len(left) + len(right))
        return left.concatenate(right) if isinstance(left, CustomList) else [*left, *right]
    if kind is other is Duration:
        return Duration(checked_int(left.nanos + right.nanos))
    if {kind, other} == {Timestamp, Duration}:
        return checked_timestamp(left.nanos + right.nanos, (left if kind is Timestamp else right).offset)
    raise no_overload("_+_", left, right)


def subtract(meter: Meter, left: Any, right: Any) -> Any:
    meter.spend(1)
    kind, other = type(left), type(right)
    if kind is other and kind in NUMBERS:
        return _in_range(kind, left - right)
    if kind is other and kind in (Timestamp, Duration):
        return Duration(checked_int(left.nanos - right.nanos))
    if kind is Timestamp and other is Duration:
        return checked_timestamp(left.nanos - right.nanos, left.offset)
    raise no_overload("_-_", left, right)


def multiply(meter: Meter, left: Any, right: Any) -> Any:
    meter.spend(1)
    if type(left) is not type(right) or type(left) not in NUMBERS:
        raise no_overload("_*_", left, right)
    return _in_range(type(left), left * right)


def divide(meter: Meter, left: Any, right: Any) -> Any:
    meter.spend(1)
    kind = type(left)
    if kind is not type(right) or kind not in NUMBERS:
        raise no_overload("_/_", left, right)
    if kind is float:
        return left / right if right else left * math.copysign(math.inf, right)
    if not right:
        raise CelError("division by zero")
    quotient = abs(left) // abs(right)
    return _in_range(kind, quotient if (left < 0) == (right < 0) else -quotient)


def remainder(meter: Meter, left: Any, right: Any) -> Any:
    meter.spend(1)
    kind = type(left)
    if kind is not type(right) or kind not in (int, UInt):
        raise no_overload("_%_", left, right)
    if not right:
        raise CelError("modulus by zero")
    if left == INT_MIN and right == -1:
        raise CelError("integer overflow")
    rest = abs(left) % abs(right)
    return kind(-rest if left < 0 else rest)


def negate(meter: Meter, value: Any) -> Any:
    meter.spend(1)
    if type(value) not in (int, float):
        raise no_overload("-_", value)
    return _in_range(type(value), -value)


def invert(meter: Meter, value: Any) -> bool:
    meter.spend(1)
    return not truth(value)


def _in_range(kind: type, value: Any) -> Any:
    if kind is float or (kind is int and INT_MIN <= value <= INT_MAX):
        return value
    return checked_int(value) if kind is int else checked_uint(value)


def size(meter: Meter, value: Any) -> int:
    meter.spend(1)
    if not isinstance(value, (str, list, bytes, *_MAPS)):
        raise no_overload("size", value)
    return len(value)


def make_list(optional: tuple[bool, ...], meter: Meter, *items: Any) -> list[Any]:
    meter.spend(10)
    meter.spend_work(len(items))
    return [item for _, item in _present(optional, items, items)] if any(optional) else list(items)


def make_map(optional: tuple[bool, ...], meter: Meter, *keys_and_values: Any) -> dict[Any, Any]:
    meter.spend(30)
    meter.spend_work(len(optional))
    entries = _present(optional, keys_and_values[::2], keys_and_values[1::2])
    for key, _ in entries:
        if type(key) not in _KEYS:
            raise no_overload("map key", key)
    return dict(entries)


def _present(optional: tuple[bool, ...], keys: tuple[Any, ...], values: tuple[Any, ...]) -> list[tuple[Any, Any]]:
    entries = []
    for is_optional, key, value in zip(optional, keys, values, strict=True):
        if not is_optional:
            entries.append((key, value))
        elif as_optional(value).present:
            entries.append((key, value.value))
    return entries


def as_optional(value: Any) -> Optional:
    if type(value) is not Optional:
        raise no_overload("optional", value)
    return value


OPERATORS: dict[str, Callable[..., Any]] = {
    "_==_": equals,
    "_!=_": differs,
    "_<_": lambda meter, left, right: order(meter, left, right) < 0,
    "_<=_": lambda meter, left, right: order(meter, left, right) <= 0,
    "_>_": lambda meter, left, right: order(meter, left, right) > 0,
    "_>=_": lambda meter, left, right: order(meter, left, right) >= 0,
    "@in": is_in,
    "_+_": add,
    "_-_": subtract,
    "_*_": multiply,
    "_/_": divide,
    "_%_": remainder,
    "-_": negate,
    "!_": invert,
}
