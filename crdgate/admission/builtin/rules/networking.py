"""Ingresses and NetworkPolicies."""

from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_selector
from crdgate.admission.messages import show
from crdgate.core.syntax import names

_NOT_IN_PATHS = ("//", "/./", "/../", "%2f", "%2F")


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
        if old and "*" in (rule["host"].value or ""):  # stored wildcard rules may be exempt
            continue
        rule["http"].require_fields("paths")
        for path in rule["http"]["paths"]:
            _check_path(path)
            _check_backend(path["backend"])
    for tls in spec["tls"]:
        for host in tls["hosts"]:
            host.fits(_host)
        if not old:
            tls["secretName"].fits_if_set(names.dns_subdomain)


def _host(host: str) -> str | None:
    return names.dns_subdomain(host.removeprefix("*."))


def _rule_host(host: str) -> str | None:
    return _host(host) if values.ip_address(host) else "must be a DNS name, not an IP address"


def _check_path(entry: Field) -> None:
    kind, path = entry["pathType"], entry["path"]
    kind.one_of("Prefix Exact ImplementationSpecific", required=True)
    strict, text = kind.value in ("Prefix", "Exact"), path.value or ""
    if (strict or text) and not text.startswith("/"):
        path.refuse(f"must start with '/', but is {show(text)}", "Write an absolute path, such as / or /api.")
    elif strict and (any(part in text for part in _NOT_IN_PATHS) or text.endswith(("/.", "/.."))):
        path.refuse(f"is {show(text)}, but may not hold '//', '%2F', or '.' or '..' as a part", "Simplify the path.")


def _check_backend(backend: Field) -> None:
    if len(backend.present("service", "resource")) != 1:
        backend.refuse("needs exactly one of service or resource", "Write `service: {name: web, port: {number: 80}}`.")
    elif (service := backend["service"]).given:
        service["name"].must_fit(names.dns_label if service.since(34) else names.dns_1035_label)
        name, number = service["port"]["name"], service["port"]["number"]
        if bool(name) == bool(number):
            service["port"].refuse("needs exactly one of name or number", "Give one of the two.", backend.path)
        else:
            values.check_port(name or number)


def _check_policy(policy: Field, old: Field) -> None:
    spec = policy["spec"]
    check_selector(spec["podSelector"])
    for policy_type in spec["policyTypes"]:
        policy_type.one_of("Ingress Egress", required=True)
    for direction, peers in (("ingress", "from"), ("egress", "to")):
        for rule in spec[direction]:
            for port in rule["ports"]:
                _check_policy_port(port)
            for peer in rule[peers]:
                _check_peer(peer)


def _check_policy_port(entry: Field) -> None:
    entry["protocol"].one_of(values.PROTOCOLS)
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
                comparable = inner is not None and inner.version == outer.version
                if inner and comparable and (inner.network_address not in outer or inner.prefixlen <= outer.prefixlen):
                    excluded.refuse(
                        f"is {excluded.value}, which is not a smaller range within {outer}", "Narrow or remove it."
                    )


KINDS = {"Ingress": _check_ingress, "NetworkPolicy": _check_policy}
