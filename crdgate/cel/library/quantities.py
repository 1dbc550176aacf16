"""Kubernetes' quantity type."""

import math
from decimal import Decimal
from functools import partial

from crdgate.cel import registry
from crdgate.cel.errors import CelError
from crdgate.cel.library.common import check_limit, scan_cost, succeeds
from crdgate.cel.values import INT_MAX, INT_MIN, CelValue
from crdgate.core.syntax.quantity import EXACT, Amount, parse_amount

function = partial(registry.function, since=28)
member = partial(registry.member, since=28)
_MAX_DIGITS = 10_000


class Quantity(CelValue):
    __slots__ = ("compact", "value")
    type_name = "kubernetes.Quantity"

    def __init__(self, amount: Amount) -> None:
        self.value, self.compact = amount

    def key(self) -> Decimal:
        return self.value

    def equals(self, other: object) -> bool:
        return type(other) is Quantity and self.value == other.value

    @property
    def scale(self) -> int:
        return int(self.value.as_tuple().exponent)

    def fits_at(self, scale: int) -> bool:
        """Whether Go can count it in units of 10**scale with 64 bits."""
        return self.compact and self.scale >= scale and INT_MIN <= EXACT.scaleb(self.value, -scale) <= INT_MAX


class Sum(Quantity):
    """The result of `add` and `sub`. On the server it never compares equal on the right of `==` or `!=`."""

    __slots__ = ()


@function("quantity", str, cost=scan_cost)
def quantity(text: str) -> Quantity:
    try:
        return Quantity(parse_amount(text))
    except ValueError as error:
        raise CelError(str(error)) from None


@member("asInteger", Quantity)
def as_integer(amount: Quantity) -> int:
    if not amount.fits_at(0):
        raise CelError("cannot convert value to integer")
    return int(amount.value)


@member("asApproximateFloat", Quantity)
def as_approximate_float(amount: Quantity) -> float:
    """Rounds as Go does: the digits, then the power of ten from two tables, then their product."""
    scale = amount.scale
    coarse, fine = float(f"1e{'-' if scale < 0 else ''}{abs(scale) // 32 * 32}"), float(f"1e{abs(scale) % 32}")
    power = coarse / fine if scale < 0 else coarse * fine if scale <= 308 else math.inf
    return float(EXACT.scaleb(amount.value, -scale)) * power


@member("add", Quantity, (Quantity, int))
def add(left: Quantity, other: Quantity | int) -> Quantity:
    right = _as_quantity(other)
    if left.compact and right.compact and not (left.value and right.value):
        return Sum(Amount(left.value if not right.value else right.value, True))
    scale = min(left.scale, right.scale)
    check_limit(max(left.value.adjusted(), right.value.adjusted()) - scale, _MAX_DIGITS)
    total = Sum(Amount(EXACT.add(left.value, right.value), True))
    total.compact = all(amount.fits_at(scale) for amount in (left, right, total))
    return total


@member("sub", Quantity, (Quantity, int))
def subtract(left: Quantity, other: Quantity | int) -> Quantity:
    right = _as_quantity(other)
    # The least integer is its own negative in Go.
    wraps = left.compact and right.compact and right.value == INT_MIN and right.scale == 0
    if wraps and (total := add(left, right)).compact:
        return total
    negative = Quantity(Amount(EXACT.minus(right.value), right.compact and not wraps))
    return add(left, negative)


def _as_quantity(value: Quantity | int) -> Quantity:
    return value if isinstance(value, Quantity) else Quantity(Amount(Decimal(value), True))


function("isQuantity", str, cost=scan_cost)(succeeds(quantity))
function("sign", Quantity)(lambda amount: int(amount.value.compare(0)))
member("isInteger", Quantity)(succeeds(as_integer))
member("isGreaterThan", Quantity, Quantity)(lambda left, right: left.value > right.value)
member("isLessThan", Quantity, Quantity)(lambda left, right: left.value < right.value)
member("compareTo", Quantity, Quantity)(lambda left, right: int(left.value.compare(right.value)))
