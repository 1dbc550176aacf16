"""CEL's standard functions on strings and optional values."""

from collections.abc import Callable, Mapping
from typing import Any

from crdgate.cel import conversions, operators, times  # noqa: F401 (they register their functions)
from crdgate.cel.cost import Meter
from crdgate.cel.errors import CelError
from crdgate.cel.registry import function, member, traversal
from crdgate.cel.values import NONE, Duration, Optional, Timestamp, no_overload
from crdgate.core.syntax.regexp import compile_pattern

_ZERO_TIME = -62_135_596_800 * 10**9

member("startsWith", str, str, cost=lambda text, _: traversal(text))(str.startswith)
member("endsWith", str, str, cost=lambda text, _: traversal(text))(str.endswith)
member("contains", str, str, cost=lambda text, part: traversal(text) * traversal(part))(str.__contains__)


def matches(meter: Meter, text: Any, pattern: Any) -> bool:
    if type(text) is not str or type(pattern) is not str:
        raise no_overload("matches", text, pattern)
    meter.spend((len(text) + 10) // 10 * ((len(pattern) + 3) // 4))
    return _search(text, pattern)


def _matches_globally(meter: Meter, text: Any, pattern: Any) -> bool:
    """The server charges by size only for the member form."""
    if type(text) is not str or type(pattern) is not str:
        raise no_overload("matches", text, pattern)
    meter.spend(1)
    meter.labour(traversal(text) + len(pattern))
    return _search(text, pattern)


def _search(text: str, pattern: str) -> bool:
    try:
        return compile_pattern(pattern)(text)
    except ValueError as error:
        raise CelError(f"error parsing regexp: {error}") from None


function("optional.of", object, since=28)(Optional)
function("optional.none", since=28)(lambda: NONE)
member("hasValue", Optional, since=28)(lambda optional: optional.present)
member("first", list, since=33)(lambda items: Optional(items[0]) if items else NONE)
member("last", list, since=33)(lambda items: Optional(items[-1]) if items else NONE)


@function("optional.ofNonZeroValue", object, since=28)
def _of_non_zero(value: Any) -> Optional:
    if isinstance(value, Timestamp | Duration):
        is_zero = value.nanos == (_ZERO_TIME if type(value) is Timestamp else 0)
    else:
        is_zero = value is None or (isinstance(value, int | float | str | bytes | list | Mapping) and not value)
    return NONE if is_zero else Optional(value)


@member("value", Optional, since=28)
def _value(optional: Optional) -> Any:
    if not optional.present:
        raise CelError("optional.none() dereference")
    return optional.value


@function("optional.unwrap", list, since=33)
@member("unwrapOpt", list, since=33)
def _unwrap(items: list[Any]) -> list[Any]:
    return [item.value for item in items if operators.as_optional(item).present]


# The commonest calls skip the registry's dispatch. By name, whether it is a member, and number of values.
DIRECT: dict[tuple[str, bool, int], Callable[..., Any]] = {
    ("size", False, 1): operators.size,
    ("size", True, 1): operators.size,
    ("matches", False, 2): _matches_globally,
    ("matches", True, 2): matches,
}
