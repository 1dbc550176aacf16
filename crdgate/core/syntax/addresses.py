"""IP and MAC addresses, and names of hosts.

Kubernetes still takes leading zeros in `ipv4` and `cidr` ("sloppy" parsing), but not in `ipv6`.
"""

import unicodedata

from crdgate.core.syntax.ips import parse_address
from crdgate.core.syntax.matching import matcher

_LABEL = "[a-z0-9][a-z0-9-]*+(?<!-)"
_is_label = matcher(_LABEL)
_is_dotted_labels = matcher(rf"{_LABEL}(?:\.{_LABEL})*+")
_is_hex_group = matcher("[0-9a-fA-F]{1,4}")
# Over a name's shape, where `a` is any letter and `0` any digit or symbol. A name with
# no dot may hold a dash only in second place, and the last label of any other is letters.
_has_hostname_shape = matcher(r"[a0]-?[a0]*+|(?:[a0][a0-]*+(?<!-)\.)++a{2,}")

_PAIR, _QUAD = "[0-9a-fA-F]{2}", "[0-9a-fA-F]{4}"
is_mac = matcher(
    "|".join(
        [rf"{_PAIR}(?:{separator}{_PAIR}){{{size - 1}}}" for size in (6, 8, 20) for separator in ":-"]
        + [rf"{_QUAD}(?:\.{_QUAD}){{{size // 2 - 1}}}" for size in (6, 8, 20)]
    )
)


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
    return len(text) <= 63 and _is_label(text)


def is_long_name(text: str) -> bool:
    return len(text) <= 253 and _is_dotted_labels(text)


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
