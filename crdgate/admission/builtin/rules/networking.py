"""Ingresses and their classes, NetworkPolicies, and the addresses of Services."""

import re

from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.changes import immutable
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_selector
from crdgate.admission.builtin.rules.table import (
    all_of,
    always,
    at_most,
    choice,
    fits,
    fits_if_set,
    kind,
    struct,
)
from crdgate.admission.messages import show
from crdgate.core.syntax import names

_NOT_IN_PATHS = ("//", "/./", "/../", "%2f", "%2F")
_check_reference = struct(
    "kind name", apiGroup=fits(names.dns_subdomain), kind=fits(names.path_segment), name=fits(names.path_segment)
)


def _check_ingress(ingress: Field, old: Field) -> None:
    spec = ingress["spec"]
    if not spec["rules"] and not spec["defaultBackend"].given:
        spec.refuse("needs rules or a defaultBackend", "Add a rule.")
    if spec["defaultBackend"].given:
        _check_backend(spec["defaultBackend"])
    spec["ingressClassName"].fits(names.dns_subdomain)
    class_name, annotation = spec["ingressClassName"], ingress["metadata"]["annotations"]["kubernetes.io/ingress.class"]
    if not old and class_name.given and annotation.given and class_name.value != annotation.value:
        named = ("annotations", "kubernetes.io/ingress.class")
        annotation.refuse("differs from spec.ingressClassName", "Remove the annotation.", named)
    for rule in spec["rules"]:
        rule["host"].fits_if_set(_rule_host)
        rule["http"].require_fields("paths")
        for path in rule["http"]["paths"]:
            _check_path(path)
            _check_backend(path["backend"])
    for tls in spec["tls"]:
        for host in tls["hosts"]:
            host.fits(_host)
        if all(not names.dns_subdomain(was["secretName"].value or "a") for was in old["spec"]["tls"]):
            tls["secretName"].fits_if_set(names.dns_subdomain)


def _host(host: str) -> str | None:
    return names.dns_subdomain(host.removeprefix("*."))


def _rule_host(host: str) -> str | None:
    return _host(host) if values.ip_address(host) else "must be a DNS name, not an IP address"


def _check_path(entry: Field) -> None:
    path_type, path = entry["pathType"], entry["path"]
    path_type.one_of("Prefix Exact ImplementationSpecific", required=True)
    strict, text = path_type.value in ("Prefix", "Exact"), path.value or ""
    if (strict or text) and not text.startswith("/"):
        path.refuse(f"must start with '/', but is {show(text)}", "Write an absolute path, such as / or /api.")
    elif strict and (any(part in text for part in _NOT_IN_PATHS) or text.endswith(("/.", "/.."))):
        path.refuse(f"is {show(text)}, but may not hold '//', '%2F', or '.' or '..' as a part", "Simplify the path.")


def _check_backend(backend: Field) -> None:
    if len(backend.present("service", "resource")) != 1:
        backend.refuse("needs exactly one of service or resource", "Write `service: {name: web, port: {number: 80}}`.")
    elif (service := backend["service"]).given:
        service["name"].must_fit(names.dns_label if service.since(36) else names.dns_1035_label)
        name, number = service["port"]["name"], service["port"]["number"]
        if bool(name) == bool(number):
            service["port"].refuse("needs exactly one of name or number", "Give one of the two.", backend.path)
        else:
            values.check_port(name or number)
    else:
        _check_reference(backend["resource"])


def _controller(name: str) -> str | None:
    domain, _, path = name.partition("/")
    if not re.fullmatch(r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+", path):
        return "must be a domain and a path, such as k8s.io/ingress-nginx"
    return names.dns_subdomain(domain)


def _check_scope(parameters: Field) -> None:
    if parameters["scope"].value == "Namespace":
        parameters["namespace"].must_fit(names.dns_label)
    elif parameters["namespace"].given:
        parameters["namespace"].forbid("unless the scope is Namespace")


def _check_policy(policy: Field, old: Field) -> None:
    spec = policy["spec"]
    check_selector(spec["podSelector"])
    at_most(2)(spec["policyTypes"])
    for policy_type in spec["policyTypes"]:
        policy_type.one_of("Ingress Egress", required=True)
    for direction, peers in (("ingress", "from"), ("egress", "to")):
        for rule in spec[direction]:
            for port in rule["ports"]:
                _check_policy_port(port)
            for peer in rule[peers]:
                _check_peer(peer)


def _check_policy_port(entry: Field) -> None:
    entry["protocol"].one_of(values.PROTOCOLS, required=entry["protocol"].given)
    port, end = entry["port"], entry["endPort"]
    if port.given:
        values.check_port(port)
    if end.given and entry.since(22):
        if isinstance(port.value, int):
            end.between(port.value, 65535)
        else:
            end.forbid("unless port is a number")


def _check_peer(peer: Field) -> None:
    selectors, block = peer.present("podSelector", "namespaceSelector"), peer["ipBlock"]
    for selector in selectors:
        check_selector(selector)
    if bool(selectors) == block.given:
        peer.refuse("needs either selectors or an ipBlock", "Give each peer an item of its own.")
    if block.given:
        block["cidr"].must_fit(values.cidr)
        if outer := values.parse_cidr(block["cidr"].value or ""):
            for excluded in block["except"]:
                excluded.fits(values.cidr)
                inner = values.parse_cidr(excluded.value)
                if inner and (inner.network_address not in outer or inner.prefixlen <= outer.prefixlen):
                    excluded.refuse(
                        f"is {excluded.value}, which is not a smaller range within {outer}", "Narrow or remove it."
                    )


def _canonical_cidr(text: str) -> str | None:
    network = values.parse_cidr(text)
    return values.cidr(text) or (None if str(network) == text else f"must be written as {network}")


def _check_service_cidr(obj: Field, old: Field) -> None:
    ranges, before = obj["spec"]["cidrs"], old["spec"]["cidrs"]
    ranges.require()
    for cidr in ranges:
        cidr.fits(_canonical_cidr)
    values.check_one_per_family(ranges)
    if before and not (ranges.since(33) and (ranges.value or [])[:1] == before.value):  # a second family may be added
        immutable(ranges, before)


_check_class = struct(
    "controller",
    controller=all_of(fits(_controller), at_most(250)),
    parameters=struct("", _check_reference, _check_scope, scope=choice("Cluster Namespace")),
)
_check_parent = struct(
    "resource name",
    group=fits_if_set(names.dns_subdomain),
    **dict.fromkeys(("resource", "name", "namespace"), fits(names.path_segment)),
)

KINDS = {
    "Ingress": _check_ingress,
    "IngressClass": kind(always(spec=_check_class), fixed="spec.controller"),
    "NetworkPolicy": _check_policy,
    "ServiceCIDR": _check_service_cidr,
    "IPAddress": kind(always(spec=struct("parentRef", parentRef=_check_parent)), fixed="spec.parentRef"),
}
