"""Services. The addresses and ports that the server allocates are not known, so no rule counts on them."""

from collections.abc import Callable, Hashable

from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.changes import refuse_change
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_labels
from crdgate.admission.builtin.rules.table import distinct
from crdgate.core.syntax import names

_EXPOSED = ("NodePort", "LoadBalancer")
_FIRST_ADDRESS = ("spec", "clusterIPs", 0)
_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"


def _type(spec: Field) -> str:
    return spec["type"].value or ""


def _is_balanced(spec: Field) -> bool:
    return _type(spec) == "LoadBalancer"


def _has_address(spec: Field) -> bool:
    return _type(spec) != "ExternalName"


def _is_external(spec: Field) -> bool:
    return _type(spec) in _EXPOSED or (_type(spec) == "ClusterIP" and bool(spec["externalIPs"]))


def _has_health_check(spec: Field) -> bool:
    return _is_balanced(spec) and spec["externalTrafficPolicy"].value == "Local"


# Fields that only some Services may have. When a Service stops being one, the server clears those that did not change.
_DEPENDENT: dict[str, tuple[Callable[[Field], bool], str]] = {
    "clusterIP": (_has_address, "when the type is ExternalName"),
    "clusterIPs": (_has_address, "when the type is ExternalName"),
    "ipFamilies": (_has_address, "when the type is ExternalName"),
    "ipFamilyPolicy": (_has_address, "when the type is ExternalName"),
    "externalTrafficPolicy": (_is_external, "unless the Service is reached from outside the cluster"),
    "healthCheckNodePort": (_has_health_check, "unless the type is LoadBalancer and externalTrafficPolicy is Local"),
    "loadBalancerClass": (_is_balanced, "unless the type is LoadBalancer"),
    "allocateLoadBalancerNodePorts": (_is_balanced, "unless the type is LoadBalancer"),
}
_POINTERS = ("ipFamilyPolicy", "loadBalancerClass", "allocateLoadBalancerNodePorts")


def _check_service(service: Field, old: Field) -> None:
    spec, before = service["spec"], old["spec"]
    spec["type"].one_of("ClusterIP NodePort LoadBalancer ExternalName")
    check_labels(spec["selector"])
    _check_dependent_fields(spec, before)
    if _has_address(spec):
        stored = before if _has_address(before) else before[""]
        _check_addresses(spec, stored)
        if "None" not in (spec["clusterIP"].value, stored["clusterIP"].value):
            spec["ports"].require("Add a port, or write `clusterIP: None` for a headless Service.")
    else:
        spec["externalName"].must_fit(lambda name: names.dns_subdomain(name.removesuffix(".")))
    _check_ports(spec, before)
    _check_traffic(spec)
    _check_balancer(service, before)
    marks = service["metadata"]["annotations"]
    modes = marks.present("service.kubernetes.io/topology-mode", "service.kubernetes.io/topology-aware-hints")
    if len({mode.value for mode in modes}) > 1:
        modes[0].refuse("differs from the annotation topology-aware-hints", "Remove that older annotation.")


def _check_dependent_fields(spec: Field, before: Field) -> None:
    for field in spec.present(*_DEPENDENT):
        name = str(field.path[-1])
        applies, when = _DEPENDENT[name]
        if (field or name in _POINTERS) and not applies(spec):
            cleared = before and applies(before) and field.value == before[name].value
            if not cleared:
                field.forbid(when, ("spec", "clusterIPs") if name == "clusterIP" else None)


def _check_addresses(spec: Field, before: Field) -> None:
    address, addresses, families = spec["clusterIP"], spec["clusterIPs"], spec["ipFamilies"]
    was, policy = before["clusterIP"].value, spec["ipFamilyPolicy"]
    first = address.value or was
    if first != "None":
        address.fits_if_set(values.ip_address, _FIRST_ADDRESS)
    elif _type(spec) in _EXPOSED:
        advice = "Use the type ClusterIP, or a new Service that is not headless."
        address.refuse(f"may not be None when the type is {_type(spec)}", advice, _FIRST_ADDRESS)
    # An address that the old manifest left out may be the one that the server chose, but never None.
    if before and address and address.value != was and (was or address.value == "None"):
        refuse_change(address, _FIRST_ADDRESS)
    elif addresses and addresses.value[0] != first and (first or not before or addresses.value[0] == "None"):
        addresses.refuse("must start with the value of clusterIP", "Set clusterIP to the first address.")
    for extra in list(addresses)[bool(first) :]:
        extra.fits(values.ip_address)
    values.check_one_per_family(addresses)
    policy.one_of("SingleStack PreferDualStack RequireDualStack", required=policy.given)
    distinct()(families)
    for family in families:
        family.one_of("IPv4 IPv6", required=True)
    for index, (text, family) in enumerate(zip(addresses.value or [first], families, strict=False)):
        if (parsed := values.parse_ip(text or "")) and family.value == ("IPv6" if parsed.version == 4 else "IPv4"):
            advice = "List the families in the order of the addresses."
            family.refuse(f"is {family.value}, but the address is {text}", advice, ("spec", "clusterIPs", index))
    _check_stack(spec, before, headless=first == "None")


def _check_stack(spec: Field, before: Field, headless: bool) -> None:
    policy = spec["ipFamilyPolicy"]
    default = "RequireDualStack" if headless and not (before or spec)["selector"] else "SingleStack"
    single = (policy.value or before["ipFamilyPolicy"].value or default) == "SingleStack"
    for both in spec.present("clusterIPs", "ipFamilies"):
        if single and len(both) == 2 and both.value != before[str(both.path[-1])].value:
            advice = "Write `ipFamilyPolicy: PreferDualStack` or RequireDualStack."
            both.refuse("may hold two values only in a dual-stack Service", advice, policy.path)
    families, were = spec["ipFamilies"], before["ipFamilies"]
    if families and were and not headless and families.value[0] != were.value[0]:
        refuse_change(families, (*families.path, 0))


def _check_ports(spec: Field, before: Field) -> None:
    ports = spec["ports"]
    stored = {port["nodePort"].value for port in before["ports"]} if _type(before) in _EXPOSED else set()
    seen: set[Hashable] = set()
    taken: set[Hashable] = set()
    for port in ports:
        name, node_port = port["name"], port["nodePort"]
        if len(ports) > 1:
            name.require("Name every port of a Service that has several.")
        name.fits_if_set(names.dns_label)
        name.unique(seen)
        values.check_port(port["port"])
        port["protocol"].one_of(values.PROTOCOLS)
        port["appProtocol"].fits(names.qualified_name)
        if port["targetPort"].value != (port["port"].value or 0):
            values.check_port(port["targetPort"])
        if node_port and _type(spec) in _EXPOSED:
            values.check_port(node_port)
        elif node_port and _type(spec) == "ClusterIP" and node_port.value not in stored:
            node_port.refuse("may not be set when the type is ClusterIP", "Remove it, or write `type: NodePort`.")
        for number, at in ((port["port"], port), (node_port, node_port)):
            key = (number.path[-1], number.value, port["protocol"].value)
            if number and key in taken:
                at.refuse(f"repeats {key[0]} {key[1]}/{key[2]}", "Change or remove one of the two.")
            taken.add(key)


def _check_traffic(spec: Field) -> None:
    spec["sessionAffinity"].one_of("None ClientIP")
    if spec["sessionAffinity"].value == "ClientIP":
        spec["sessionAffinityConfig"]["clientIP"]["timeoutSeconds"].between(1, 86400)
    spec["internalTrafficPolicy"].one_of("Cluster Local", required=spec["internalTrafficPolicy"].given)
    if _is_external(spec):
        spec["externalTrafficPolicy"].one_of("Cluster Local")
    for external_ip in spec["externalIPs"]:
        external_ip.fits(values.routable_ip)
    if (distribution := spec["trafficDistribution"]).given and spec.since(31):
        distribution.one_of("PreferClose" + " PreferSameZone PreferSameNode" * spec.since(33), required=True)


def _check_balancer(service: Field, before: Field) -> None:
    spec = service["spec"]
    ranges, annotation = spec["loadBalancerSourceRanges"], service["metadata"]["annotations"][_SOURCE_RANGES]
    named = ("spec", "LoadBalancerSourceRanges") if ranges else None
    if not _is_balanced(spec):
        if ranges or annotation.given:
            (ranges or annotation).forbid("unless the type is LoadBalancer", named)
        return
    for source in ranges:
        source.fits(lambda text: values.cidr(text.strip()), ("spec", "LoadBalancerSourceRanges", source.path[-1]))
    if not ranges and (annotation.value or "").strip():
        annotation.fits(lambda text: next(filter(None, (values.cidr(part.strip()) for part in text.split(","))), None))
    balancer, health = spec["loadBalancerClass"], spec["healthCheckNodePort"]
    balancer.fits(names.qualified_name)
    if _is_balanced(before) and balancer.value != before["loadBalancerClass"].value:
        refuse_change(balancer, why="while the type is LoadBalancer")
    if health and _has_health_check(spec):
        values.check_port(health)
        if _has_health_check(before) and before["healthCheckNodePort"].value not in (None, 0, health.value):
            refuse_change(health)


KINDS = {"Service": _check_service}
