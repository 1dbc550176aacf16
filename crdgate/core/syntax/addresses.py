"""IP addresses, prefixes, MAC addresses and host names, as Go reads them. Parsers raise ValueError in Go's words.

Kubernetes still takes leading zeros in `ipv4` and `cidr` ("sloppy" parsing), but not in `ipv6`.
"""

import unicodedata
from typing import NamedTuple

from crdgate.core.syntax.names import dns_label, dns_subdomain
from crdgate.core.syntax.patterns import compiled, matcher
from crdgate.core.syntax.quoting import quoted

_is_hex_group = matcher("[0-9a-fA-F]{1,4}")
# Over a name's shape, where `a` is any letter and `0` any digit or symbol. A name with
# no dot may hold a dash only in second place, and the last label of any other is letters.
# No possessive group, which Python 3.11.2 (Debian 12) matches wrongly here.
_has_hostname_shape = matcher(r"[a0]-?[a0]*|(?:[a0][a0-]*(?<!-)\.)+a{2,}")

_PAIR, _QUAD = "[0-9a-fA-F]{2}", "[0-9a-fA-F]{4}"
is_mac = matcher(
    "|".join(
        [rf"{_PAIR}(?:{separator}{_PAIR}){{{size - 1}}}" for size in (6, 8, 20) for separator in ":-"]
        + [rf"{_QUAD}(?:\.{_QUAD}){{{size // 2 - 1}}}" for size in (6, 8, 20)]
    )
)


class Address(NamedTuple):
    number: int
    bits: int  # 32 or 128
    zone: str = ""

    @property
    def is_mapped(self) -> bool:
        """An IPv4 address in IPv6's form."""
        return self.number >> 32 == 0xFFFF

    def __str__(self) -> str:
        if self.bits == 32:
            return ".".join(map(str, self.number.to_bytes(4)))
        text = "".join(f":{self.number >> shift & 0xFFFF:x}" for shift in range(112, -1, -16)) + ":"
        zeros = max(compiled("(?::0){2,}:").findall(text), key=len, default="")
        if not zeros:
            return text[1:-1]
        before, _, after = text.partition(zeros)
        return f"{before[1:]}::{after[:-1]}"


def parse_address(text: str) -> Address:
    mark = compiled("[.:%]").search(text)
    try:
        if not mark:
            raise ValueError("unable to parse IP")
        if mark[0] == "%":
            raise ValueError("missing IPv6 address")
        if mark[0] == ".":
            return Address(_four_octets(text), 32)
        address, percent, zone = text.partition("%")
        if percent and not zone:
            raise ValueError("zone must be a non-empty string")
        return Address(_eight_groups(address), 128, zone)
    except ValueError as error:
        raise ValueError(f"ParseAddr({quoted(text)}): {error}") from None


def parse_prefix(text: str) -> tuple[Address, int]:
    start, slash, length = text.rpartition("/")
    try:
        if not slash:
            raise ValueError("no '/'")
        address = parse_address(start)
        if address.zone:
            raise ValueError("IPv6 zones cannot be present in a prefix")
        if not compiled(r"0|[1-9]\d{0,18}").fullmatch(length) or int(length) >= 2**63:
            raise ValueError(f"bad bits after slash: {quoted(length)}")
        if int(length) > address.bits:
            raise ValueError("prefix length out of range")
    except ValueError as error:
        raise ValueError(f"netip.ParsePrefix({quoted(text)}): {error}") from None
    return address, int(length)


def _four_octets(text: str) -> int:
    number = 0
    for place in range(4):
        after = text.lstrip("0123456789")
        digits = text[: len(text) - len(after)]
        if len(digits) > 1 and digits[0] == "0":
            raise ValueError("IPv4 field has octet with leading zero")
        if len(digits) > 3 or int(digits or "0") > 255:
            raise ValueError("IPv4 field has value >255")
        if after and after[0] != ".":
            raise _error_at("unexpected character", after)
        if not digits or after == ".":
            raise _error_at("IPv4 field must have at least one digit", after)
        number = number << 8 | int(digits)
        if not after:
            if place < 3:
                raise ValueError("IPv4 address too short")
            return number
        text = after[1:]
    raise ValueError("IPv4 address too long")


def _eight_groups(text: str) -> int:
    groups: list[int] = []
    gap = 0 if text.startswith("::") else None
    rest = text.removeprefix("::")
    while rest and len(groups) < 8:
        after = rest.lstrip("0123456789abcdefABCDEF")
        digits = _group(rest, after)
        if after.startswith("."):
            groups += _last_two_groups(rest, len(groups), gap)
            rest = ""
            break
        groups.append(int(digits, 16))
        rest = _past_colon(after)
        if rest.startswith(":"):
            if gap is not None:
                raise _error_at("multiple :: in address", rest)
            gap, rest = len(groups), rest[1:]
    if rest:
        raise _error_at("trailing garbage after address", rest)
    return _joined(groups, gap)


def _group(rest: str, after: str) -> str:
    size = len(rest) - len(after)
    if size > 4:
        raise _error_at("each group must have 4 or less digits", rest)
    if not size:
        raise _error_at("each colon-separated field must have at least one digit", rest)
    return rest[:size]


def _last_two_groups(rest: str, count: int, gap: int | None) -> tuple[int, int]:
    if gap is None and count != 6:
        raise _error_at("embedded IPv4 address must replace the final 2 fields of the address", rest)
    if count > 6:
        raise _error_at("too many hex fields to fit an embedded IPv4 at the end of the address", rest)
    return divmod(_four_octets(rest), 0x10000)


def _past_colon(rest: str) -> str:
    if rest and rest[0] != ":":
        raise _error_at("unexpected character, want colon", rest)
    if rest == ":":
        raise _error_at("colon must be followed by more characters", rest)
    return rest[1:]


def _joined(groups: list[int], gap: int | None) -> int:
    if gap is None and len(groups) < 8:
        raise ValueError("address string too short")
    if gap is not None:
        if len(groups) == 8:
            raise ValueError("the :: must expand to at least one field of zeros")
        groups[gap:gap] = [0] * (8 - len(groups))
    return sum(group << 16 * place for place, group in enumerate(reversed(groups)))


def _error_at(reason: str, rest: str) -> ValueError:
    return ValueError(f"{reason} (at {quoted(rest)})")


def is_ipv4(text: str) -> bool:
    # The server asks only for an address with a dot in it, so ::ffff:192.0.2.1 passes.
    return "." in text and (_is_four_octets(text) or _is_eight_groups(text))


def is_ipv6(text: str) -> bool:
    return ":" in text and is_strict_ip(text)


def is_strict_ip(text: str) -> bool:
    try:
        return not parse_address(text).zone
    except ValueError:
        return False


def is_cidr(text: str) -> bool:
    address, _, prefix = text.partition("/")
    if _is_four_octets(address):
        return _is_decimal(prefix, 32)
    return _is_eight_groups(address) and _is_decimal(prefix, 128)


def is_short_name(text: str) -> bool:
    return dns_label(text) is None


def is_long_name(text: str) -> bool:
    return dns_subdomain(text) is None


def is_hostname(text: str) -> bool:
    encoded = text.encode(errors="surrogatepass")
    if len(encoded) > 255 or any(len(label) > 63 for label in encoded.split(b".")):
        return False
    return _has_hostname_shape("".join(map(_shape, text)))


def _shape(char: str) -> str:
    if char in ".-":
        return char
    if char.isalpha():
        return "a"
    return "0" if "0" <= char <= "9" or unicodedata.category(char).startswith("S") else "?"


def _is_decimal(text: str, maximum: int) -> bool:
    digits = _unpadded(text)
    return len(digits) <= 3 and digits.isascii() and digits.isdigit() and int(digits) <= maximum


def _unpadded(digits: str) -> str:
    return digits.lstrip("0") or digits[:1]


def _is_four_octets(text: str) -> bool:
    octets = text.split(".", 4)
    return len(octets) == 4 and all(_is_decimal(octet, 255) for octet in octets)


def _is_eight_groups(text: str) -> bool:
    if "." in text:
        start, colon, octets = text.rpartition(":")
        if not _is_four_octets(octets):
            return False
        text = f"{start}{colon}0:0"
    before, gap, after = text.partition("::")
    groups = [group for side in (before, after) if side for group in side.split(":", 8)]
    fits = len(groups) < 8 if gap else len(groups) == 8
    return fits and all(_is_hex_group(_unpadded(group)) for group in groups)
