"""`int()`, `string()` and the other conversions, which read and write text as Go does."""

import math
import re
from typing import Any

from crdgate.cel.errors import CelError
from crdgate.cel.registry import function, traversal
from crdgate.cel.values import INT_MAX, INT_MIN, UINT_MAX, CelType, UInt, checked_int, checked_uint, type_name
from crdgate.core.syntax.matching import compiled

_BOOLS = dict.fromkeys("1 t T true TRUE True".split(), True) | dict.fromkeys("0 f F false FALSE False".split(), False)
_DECIMAL = r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?"
_HEXADECIMAL = r"[+-]?0[xX](?:[0-9a-fA-F]++\.?[0-9a-fA-F]*+|\.[0-9a-fA-F]++)[pP][+-]?[0-9]++"
_NOT_FINITE = frozenset("nan inf +inf -inf infinity +infinity -infinity".split())


def unconvertible(wanted: str) -> CelError:
    return CelError(f"type conversion error from 'string' to '{wanted}'")


@function("dyn", object)
@function("bool", bool)
@function("bytes", bytes)
@function("string", str)
def unchanged(value: Any) -> Any:
    return value


function("type", object)(lambda value: CelType(type_name(value)))
function("int", (int, UInt))(lambda value: checked_int(int(value)))
function("uint", (int, UInt))(checked_uint)
function("double", (int, UInt, float))(float)
function("bytes", str, cost=traversal)(lambda text: text.encode(errors="replace"))
function("string", (int, UInt))(str)
function("string", bool)(lambda value: "true" if value else "false")


@function("int", float)
def _int_of_double(value: float) -> int:
    if not INT_MIN < value <= INT_MAX:
        raise CelError("integer overflow")
    return int(value)


@function("uint", float)
def _uint_of_double(value: float) -> UInt:
    if not 0 <= value <= UINT_MAX:
        raise CelError("unsigned integer overflow")
    return UInt(value)


def _whole_number(text: str) -> int | None:
    found: re.Match[str] | None = compiled(r"([+-]?)(?=[0-9])0*+([0-9]{0,20})").fullmatch(text)
    return None if found is None else int(f"{found[1]}0{found[2]}")


@function("int", str)
def _int_of_string(text: str) -> int:
    if (value := _whole_number(text)) is None or not INT_MIN <= value <= INT_MAX:
        raise unconvertible("int")
    return value


@function("uint", str)
def _uint_of_string(text: str) -> UInt:
    if (value := _whole_number(text)) is None or value > UINT_MAX or text[0] in "+-":
        raise unconvertible("uint")
    return UInt(value)


@function("double", str)
def _double_of_string(text: str) -> float:
    if text.lower() in _NOT_FINITE:
        return float(text)
    try:
        if compiled(_HEXADECIMAL).fullmatch(text):
            return float.fromhex(text)
    except OverflowError:
        pass
    if not compiled(_DECIMAL).fullmatch(text) or math.isinf(value := float(text)):
        raise unconvertible("double")
    return value


@function("bool", str)
def _bool_of_string(text: str) -> bool:
    if text not in _BOOLS:
        raise unconvertible("bool")
    return _BOOLS[text]


@function("string", bytes, cost=traversal)
def _string_of_bytes(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise CelError("invalid UTF-8 in bytes, cannot convert to string") from None


@function("string", float)
def string_of_double(value: float) -> str:
    """Go's %g: the fewest digits that read back, with an exponent from a million up."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
    text = repr(value)
    if not 1e6 <= abs(value) < 1e16:
        return text.removesuffix(".0")
    whole, _, fraction = text.lstrip("-").partition(".")
    mantissa = f"{whole[0]}.{whole[1:]}{fraction}".rstrip("0").rstrip(".")
    return f"{'-' * (value < 0)}{mantissa}e+{len(whole) - 1:02}"
