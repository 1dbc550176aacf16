"""Addresses that programs read in different ways, which Kubernetes refuses from 1.36 (StrictIPCIDRValidation)."""

import ipaddress
import re
from collections.abc import Iterator
from typing import Any

from crdgate.admission.builtin.rules.field import RULE
from crdgate.admission.messages import show
from crdgate.admission.outcome import Refusal
from crdgate.core.findings import FieldPath, format_path
from crdgate.core.workloads import POD_PATHS

STRICT_SINCE = 36
_POD_SPECS = {kind: format_path((*at, "spec")) for (_, kind), at in POD_PATHS.items()}
_POD_SPECS["PodTemplate"] = "template.spec"
_FIELDS = {
    "Endpoints": "subsets.addresses.ip subsets.notReadyAddresses.ip",
    "EndpointSlice": "endpoints.addresses",
    "NetworkPolicy": "spec.ingress.from.ipBlock.cidr spec.ingress.from.ipBlock.except "
    "spec.egress.to.ipBlock.cidr spec.egress.to.ipBlock.except",
    "Node": "spec.podCIDR spec.podCIDRs",
    "Service": "spec.clusterIP spec.clusterIPs spec.externalIPs spec.loadBalancerSourceRanges",
    **{kind: f"{pod}.dnsConfig.nameservers {pod}.hostAliases.ip" for kind, pod in _POD_SPECS.items()},
}
_STEPS = {kind: [field.split(".") for field in fields.split()] for kind, fields in _FIELDS.items()}


def ambiguous_addresses(obj: dict[str, Any], old: dict[str, Any] | None = None) -> list[Refusal]:
    """An address that the stored object has may stay."""
    stored = {text for _, text in _addresses(old)} if old else set()
    return [
        Refusal(path, f"is {show(text)}, which is ambiguous", f"Write {meant}.", RULE)
        for path, text in _addresses(obj)
        if text not in stored and (meant := _unambiguous(text))
    ]


def _addresses(obj: dict[str, Any]) -> Iterator[tuple[FieldPath, str]]:
    for steps in _STEPS.get(obj["kind"], ()):
        yield from _values_at(obj, steps, ())


def _values_at(value: Any, steps: list[str], path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if type(value) is list:
        for index, item in enumerate(value):
            yield from _values_at(item, steps, (*path, index))
    elif type(value) is dict and steps and steps[0] in value:
        yield from _values_at(value[steps[0]], steps[1:], (*path, steps[0]))
    elif type(value) is str and not steps:
        yield path, value.strip()


def _unambiguous(text: str) -> str | None:
    """What to write for leading zeros, IPv4 as IPv6, or bits beyond the prefix. None for any other text."""
    plain = re.sub(r"(?<![0-9a-fA-F])0+(?=[0-9]+\.)|(?<=[./])0+(?=[0-9])", "", text)
    try:
        interface = ipaddress.ip_interface(plain)
    except ValueError:
        return None
    if mapped := getattr(interface.ip, "ipv4_mapped", None):
        return f"it as IPv4, starting from {mapped}" if "/" in text else str(mapped)
    if interface.ip != interface.network.network_address:
        return f"{interface.network} for the range, or {interface.ip}/{interface.max_prefixlen} for one address"
    return plain if plain != text else None
