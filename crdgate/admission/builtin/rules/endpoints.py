"""Endpoints and EndpointSlices."""

from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.changes import immutable
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.table import (
    all_of,
    any_of,
    at_most,
    choice,
    distinct,
    each,
    fits,
    fits_if_set,
    kind,
    since,
    struct,
)
from crdgate.core.syntax import names

_check_address = struct(
    "ip", ip=fits(values.routable_ip), hostname=fits_if_set(names.dns_label), nodeName=fits(names.dns_subdomain)
)
_check_port = struct(name=fits_if_set(names.dns_label), appProtocol=fits(names.qualified_name))
_check_hints = struct(
    forZones=all_of(distinct("name"), each(struct(name=fits(names.label_value)), most=8)),
    forNodes=since(34, all_of(distinct("name"), each(struct("name", name=fits(names.dns_subdomain)), most=8))),
)
_check_endpoint = struct(
    "addresses",
    addresses=at_most(100),
    hostname=fits(names.dns_label),
    nodeName=fits(names.dns_subdomain),
    hints=_check_hints,
)
_check_slice_fields = struct(
    "addressType",
    addressType=choice("IPv4 IPv6 FQDN"),
    endpoints=each(_check_endpoint, most=1000),
    ports=all_of(distinct("name"), each(struct("", _check_port, protocol=choice(values.PROTOCOLS)))),
)


def _check_ports(ports: Field) -> None:
    for port in ports:
        _check_port(port)
        values.check_port(port["port"])
        port["protocol"].one_of(values.PROTOCOLS)
        if len(ports) > 1:
            port["name"].require("Name every port of a subset that has several.")


def _check_slice(obj: Field, old: Field) -> None:
    _check_slice_fields(obj)
    family = obj["addressType"].value

    def address_fault(text: str) -> str | None:
        if family == "FQDN":
            return values.domain_name(text.removesuffix("."))
        address = values.parse_ip(text)
        return (
            values.routable_ip(text)
            if address and f"IPv{address.version}" == family
            else f"must be an {family} address"
        )

    for endpoint in obj["endpoints"] if family in ("IPv4", "IPv6", "FQDN") else ():
        for address in endpoint["addresses"]:
            address.fits(address_fault, None if family == "FQDN" else endpoint["addresses"].path)
    if old:
        immutable(obj["addressType"], old["addressType"])


_check_subset = struct(
    "",
    any_of("addresses", "notReadyAddresses"),
    addresses=each(_check_address),
    notReadyAddresses=each(_check_address),
    ports=_check_ports,
)

KINDS = {"Endpoints": kind(struct(subsets=each(_check_subset))), "EndpointSlice": _check_slice}
