"""Values at run time.

null, bool, int, double, string and bytes are Python's own. A list is a `list` and a map is any `Mapping`, so
plain JSON needs no conversion. Tell them apart with `type(value) is`: bool and `UInt` are subclasses of int.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from crdgate.cel.errors import CelError

INT_MIN, INT_MAX, UINT_MAX = -(2**63), 2**63 - 1, 2**64 - 1
SECOND = 10**9
RESERVED = frozenset(
    "true false null in as break const continue else for function if import let loop package namespace return "
    "var void while".split()
)
TYPE_IDENTIFIERS = frozenset("bool bytes double int uint string list map null_type type optional_type".split())
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # the years 1 to 9999


class UInt(int):
    __slots__ = ()

    def __repr__(self) -> str:
        return f"{int(self)}u"

    def __str__(self) -> str:
        return str(int(self))


class CelValue:
    """The base of every other type. A subclass sets `type_name` and defines `key`, or overrides `equals`."""

    __slots__ = ()
    type_name: ClassVar[str]

    def key(self) -> Any:
        """Hashable, and the same for equal values."""
        raise NotImplementedError

    def equals(self, other: Any) -> bool:
        return type(other) is type(self) and bool(self.key() == other.key())

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.equals(other)

    def __hash__(self) -> int:
        return hash(self.key())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.key()!r})"


class Timestamp(CelValue):
    __slots__ = ("nanos", "offset")
    type_name = "google.protobuf.Timestamp"

    def __init__(self, nanos: int, offset: int = 0) -> None:
        self.nanos = nanos  # since 1970, in UTC
        self.offset = offset  # seconds east of UTC, as it was written; only `string()` shows it

    def key(self) -> int:
        return self.nanos


class Duration(CelValue):
    __slots__ = ("nanos",)
    type_name = "google.protobuf.Duration"

    def __init__(self, nanos: int) -> None:
        self.nanos = nanos

    def key(self) -> int:
        return self.nanos


class CelType(CelValue):
    __slots__ = ("name",)
    type_name = "type"

    def __init__(self, name: str) -> None:
        self.name = name

    def key(self) -> str:
        return self.name


class Optional(CelValue):
    """`Optional(value)`, or the one empty `NONE`."""

    __slots__ = ("present", "value")
    type_name = "optional_type"

    def __init__(self, value: Any, present: bool = True) -> None:
        self.value, self.present = value, present

    def key(self) -> Any:
        return self.present, self.value

    def equals(self, other: Any) -> bool:
        return type(other) is Optional and self.present == other.present and equal(self.value, other.value)


NONE = Optional(None, present=False)


class CustomList(list[Any]):
    """A list with its own equality and concatenation, which apply when it is the left operand."""

    __slots__ = ()

    def equals(self, other: list[Any]) -> bool:
        raise NotImplementedError

    def concatenate(self, other: list[Any]) -> list[Any]:
        raise NotImplementedError


class CustomMap(dict[Any, Any]):
    """A map with its own equality, which applies when it is the left operand."""

    __slots__ = ()

    def equals(self, other: Mapping[Any, Any]) -> bool:
        raise NotImplementedError


class InvalidValue(CelValue):
    """A placeholder for a value that could not be converted. Any use of it raises CelError."""

    __slots__ = ("reason",)
    type_name = "error"

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def key(self) -> Any:
        raise CelError(self.reason)

    def equals(self, other: Any) -> bool:
        raise CelError(self.reason)

    def __eq__(self, other: object) -> bool:
        raise CelError(self.reason)

    __hash__ = CelValue.__hash__


NUMBERS = frozenset((int, UInt, float))
_TYPE_NAMES: dict[type, str] = {
    type(None): "null_type",
    bool: "bool",
    int: "int",
    UInt: "uint",
    float: "double",
    str: "string",
    bytes: "bytes",
    list: "list",
    dict: "map",
}


def type_name(value: Any) -> str:
    name = _TYPE_NAMES.get(type(value)) or getattr(value, "type_name", None)
    return name or ("list" if isinstance(value, list) else "map" if isinstance(value, Mapping) else "unknown")


def no_overload(function: str, *arguments: Any) -> CelError:
    for argument in arguments:
        if type(argument) is InvalidValue:
            return CelError(argument.reason)
    return CelError(f"no such overload: {function}({', '.join(map(type_name, arguments))})")


def checked_int(value: int) -> int:
    if INT_MIN <= value <= INT_MAX:
        return value
    raise CelError("integer overflow")


def checked_uint(value: int) -> UInt:
    if 0 <= value <= UINT_MAX:
        return UInt(value)
    raise CelError("unsigned integer overflow")


def checked_timestamp(nanos: int, offset: int = 0) -> Timestamp:
    if _FIRST_SECOND <= nanos // SECOND <= _LAST_SECOND:
        return Timestamp(nanos, offset)
    raise CelError("timestamp overflow")


def equal(left: Any, right: Any) -> bool:
    """CEL's `==`: numbers compare across their types, and other values of different types differ."""
    kind, other = type(left), type(right)
    if kind is str or kind is bool or kind is bytes or left is None or right is None:
        return kind is other and bool(left == right)
    if kind in NUMBERS:
        if kind is not other and float in (kind, other):
            return other in NUMBERS and float(left) == float(right)
        return other in NUMBERS and bool(left == right)
    if isinstance(left, list):
        if not isinstance(right, list) or len(left) != len(right):
            return False
        return left.equals(right) if isinstance(left, CustomList) else all(map(equal, left, right))
    if isinstance(left, CelValue):
        return left.equals(right)
    if not isinstance(right, Mapping) or len(left) != len(right):
        return False
    if isinstance(left, CustomMap):
        return left.equals(right)
    return all(key in right and equal(left[key], right[key]) for key in left)


def compare(left: Any, right: Any) -> int:
    """Returns -1, 0 or 1, as CEL's `<` orders the two values."""
    kind, other = type(left), type(right)
    if kind in NUMBERS and other in NUMBERS:
        if kind is float or other is float:
            left, right = float(left), float(right)
            if left != left or right != right:
                raise CelError("NaN values cannot be ordered")
    elif kind is other and kind in (Timestamp, Duration):
        left, right = left.nanos, right.nanos
    elif kind is not other or kind not in (str, bytes, bool):
        raise no_overload("compare", left, right)
    return int(left > right) - int(left < right)
