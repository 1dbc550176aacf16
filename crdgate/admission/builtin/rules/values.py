"""Checks of values that many kinds share: ports, addresses, keys, paths, quantities and percentages."""

import ipaddress
import re
from decimal import ROUND_UP, Decimal
from typing import Any

from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.messages import show
from crdgate.core.findings import FieldPath
from crdgate.core.syntax import names
from crdgate.core.syntax.quantity import EXACT, parse_quantity

PROTOCOLS = "TCP UDP SCTP"
_is_key = re.compile(r"[-._a-zA-Z0-9]+").fullmatch
_is_percent = re.compile(r"[0-9]+%").fullmatch
_is_cidr = re.compile(r"[^/%]+/[0-9]+").fullmatch
_LEADING_ZEROS = re.compile(r"(?<![0-9a-fA-F])0+(?=[0-9a-fA-F])")


def amount(value: Any) -> Decimal | None:
    """Parses a quantity into thousandths, rounded up as the server stores it. None if it is not a quantity."""
    try:
        return EXACT.scaleb(parse_quantity(str(value).strip()), 3).to_integral_value(ROUND_UP)
    except ValueError:
        return None


def port_name(name: str) -> str | None:
    if len(name) > 15:
        return f"a port's name may have at most 15 characters, not {len(name)}"
    if name.replace("-", "").isdigit():
        return "a port's name needs a letter, and a port's number is written without quotes"
    return names.dns_label(name) or ("may not hold '--'" if "--" in name else None)


def check_port(port: Field, named: FieldPath | None = None) -> None:
    """Checks a required port, given by number or by name."""
    if not port.given:
        port.require(named=named)
    elif isinstance(port.value, str):
        port.fits(port_name, named)
    else:
        port.between(1, 65535, named)


def data_key(key: str) -> str | None:
    if len(key) > 253:
        return "may have at most 253 characters"
    if not _is_key(key):
        return "must hold only letters, digits, '-', '_' and '.'"
    return "may not be '.' or start with '..'" if key == "." or key.startswith("..") else None


def descending_path(path: str) -> str | None:
    if path.startswith("/"):
        return "must be a relative path"
    return no_backsteps(path)


def no_backsteps(path: str) -> str | None:
    return "may not hold '..'" if ".." in path.split("/") else None


def parse_ip(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Leading zeros pass, as in the server's older fields. An IPv4 address written as IPv6 is IPv4."""
    try:
        address = None if "%" in text else ipaddress.ip_address(_LEADING_ZEROS.sub("", text))
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def ip_address(text: str) -> str | None:
    return None if parse_ip(text) else "must be an IP address, such as 10.9.8.7"


def routable_ip(text: str) -> str | None:
    if (address := parse_ip(text)) is None:
        return ip_address(text)
    link_multicast = address.packed[:3] == b"\xe0\0\0" if address.version == 4 else address.packed[1] & 15 == 2
    if address.is_unspecified or address.is_loopback or address.is_link_local:
        return "may not be an unspecified, loopback or link-local address"
    return "may not be a link-local multicast address" if address.is_multicast and link_multicast else None


def parse_cidr(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        return ipaddress.ip_network(_LEADING_ZEROS.sub("", text), strict=False) if _is_cidr(text) else None
    except ValueError:
        return None


def cidr(text: str) -> str | None:
    return None if parse_cidr(text) else "must be an address range, such as 10.9.8.0/24"


def check_one_per_family(addresses: Field) -> None:
    """Checks that a list of addresses or ranges has at most one of IPv4 and one of IPv6."""
    families = [":" in address.value for address in addresses]
    if len(set(families)) < len(families):
        addresses.refuse("may hold only one IPv4 and one IPv6 value", "Keep one of each family.")


def domain_name(name: str, parts: int = 2) -> str | None:
    if fault := names.dns_subdomain(name):
        return fault
    return f"must be a domain name of at least {parts} parts" if name.count(".") < parts - 1 else None


def finalizer(name: str) -> str | None:
    standard = name in ("kubernetes", "orphan", "foregroundDeletion")
    return names.qualified_name(name) if standard or "/" in name else "needs a domain, as in example.com/cleanup"


def check_positive(quantity: Field) -> None:
    if quantity.given and (value := amount(quantity.value)) is not None and value <= 0:
        quantity.refuse(f"must be above zero, not {quantity.value}", "Use a larger quantity.")


def check_not_negative(quantity: Field) -> None:
    if quantity.given and (amount(quantity.value) or 0) < 0:
        quantity.refuse(f"may not be negative, but is {quantity.value}", "Use zero or more.")


def count_or_percent(at: Field, capped: bool = True) -> int | None:
    """Checks a number of pods or a percentage, and returns the number. `capped` allows at most 100%."""
    if not isinstance(at.value, str):
        at.at_least(0)
        return None if at.value is None else int(at.value)
    if not _is_percent(at.value):
        advice = "Write a number without quotes, or a percentage such as 25%."
        at.refuse(f"must be a number or a percentage, not {show(at.value)}", advice)
        return None
    figure = int(at.value[:-1].lstrip("0")[:18] or 0)
    if capped and figure > 100:
        at.refuse(f"may be at most 100%, not {at.value}", "Use a smaller percentage.")
    return figure
