"""Kubernetes' IP and CIDR types."""

from functools import partial

from crdgate.cel import registry
from crdgate.cel.errors import CelError
from crdgate.cel.library.common import double_scan_cost, scan_cost, succeeds
from crdgate.cel.values import CelValue, no_overload
from crdgate.core.syntax.addresses import Address, parse_address, parse_prefix
from crdgate.core.syntax.quoting import quoted

function = partial(registry.function, since=30)
member = partial(registry.member, since=30)
_BAD_CIDR = "network address parse error during conversion from string"


class Ip(CelValue):
    __slots__ = ("address",)
    type_name = "net.IP"

    def __init__(self, address: Address) -> None:
        self.address = address

    def key(self) -> Address:
        return self.address


class Cidr(CelValue):
    __slots__ = ("address", "length")
    type_name = "net.CIDR"

    def __init__(self, address: Address, length: int) -> None:
        self.address, self.length = address, length

    def key(self) -> tuple[Address, int]:
        return self.address, self.length


@function("ip", str, cost=scan_cost)
def ip(text: str) -> Ip:
    try:
        address = parse_address(text)
    except ValueError as error:
        raise CelError(f"IP Address {quoted(text)} parse error during conversion from string: {error}") from None
    if address.zone:
        raise CelError(f"IP address {quoted(text)} with zone value is not allowed")
    if address.is_mapped:
        raise CelError(f"IPv4-mapped IPv6 address {quoted(text)} is not allowed")
    return Ip(address)


@function("cidr", str, cost=scan_cost)
def cidr(text: str) -> Cidr:
    try:
        address, length = parse_prefix(text)
    except ValueError as error:
        raise CelError(f"{_BAD_CIDR}: {_BAD_CIDR}: {error}") from None
    if address.is_mapped:
        raise CelError(f"{_BAD_CIDR}: IPv4-mapped IPv6 address {quoted(text)} is not allowed")
    return Cidr(address, length)


def _byte_length(network: Cidr) -> int:
    return (network.length + 7) // 8


def _ip_cost(network: Cidr, other: object) -> int:
    return (_byte_length(network) + 4) // 5 + (scan_cost(other) if isinstance(other, str) else 0)


def _cidr_cost(network: Cidr, other: object) -> int:
    return _ip_cost(network, other) + (_byte_length(network) + 9) // 10 + 1


@member("containsIP", Cidr, Ip, cost=_ip_cost)
def contains_ip(network: Cidr, other: Ip | Cidr) -> bool:
    ours, theirs = network.address, other.address
    return ours.bits == theirs.bits and not (ours.number ^ theirs.number) >> (ours.bits - network.length)


@member("containsIP", Cidr, str, cost=_ip_cost)
def contains_ip_text(network: Cidr, text: str) -> bool:
    try:
        return contains_ip(network, ip(text))
    except CelError:  # the server loses the reason
        raise no_overload("containsIP", network, text) from None


@member("containsCIDR", Cidr, (Cidr, str), cost=_cidr_cost)
def contains_cidr(network: Cidr, other: Cidr | str) -> bool:
    inner = cidr(other) if isinstance(other, str) else other
    return network.length <= inner.length and contains_ip(network, inner)


@member("masked", Cidr)
def masked(network: Cidr) -> Cidr:
    number, bits, _ = network.address
    host_bits = bits - network.length
    return Cidr(Address(number >> host_bits << host_bits, bits), network.length)


@member("isLoopback", Ip)
def is_loopback(value: Ip) -> bool:
    number, bits, _ = value.address
    return number >> 24 == 127 if bits == 32 else number == 1


@member("isLinkLocalUnicast", Ip)
def is_link_local_unicast(value: Ip) -> bool:
    number, bits, _ = value.address
    return number >> 16 == 0xA9FE if bits == 32 else number >> 112 & 0xFFC0 == 0xFE80


@member("isLinkLocalMulticast", Ip)
def is_link_local_multicast(value: Ip) -> bool:
    number, bits, _ = value.address
    return number >> 8 == 0xE00000 if bits == 32 else number >> 112 & 0xFF0F == 0xFF02


@member("isGlobalUnicast", Ip)
def is_global_unicast(value: Ip) -> bool:
    number, bits, _ = value.address
    to_many = (number >> 28 == 0xE or number == 0xFFFFFFFF) if bits == 32 else number >> 120 == 0xFF
    return not (number == 0 or to_many or is_loopback(value) or is_link_local_unicast(value))


function("isIP", str, cost=scan_cost)(succeeds(ip))
function("isCIDR", str, cost=scan_cost)(succeeds(cidr))
function("ip.isCanonical", str, cost=double_scan_cost)(lambda text: str(ip(text).address) == text)
function("string", Ip)(lambda value: str(value.address))
function("string", Cidr)(lambda network: f"{network.address}/{network.length}")
member("family", Ip)(lambda value: 4 if value.address.bits == 32 else 6)
member("isUnspecified", Ip)(lambda value: value.address.number == 0)
member("ip", Cidr)(lambda network: Ip(network.address))
member("prefixLength", Cidr)(lambda network: network.length)
