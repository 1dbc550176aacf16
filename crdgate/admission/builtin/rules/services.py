"""Services."""

from collections.abc import Hashable

from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.changes import refuse_change
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_labels
from crdgate.core.syntax import names

_EXPOSED = ("NodePort", "LoadBalancer")


def _check_service(service: Field, old: Field) -> None:
    spec, before = service["spec"], old["spec"]
    spec["type"].one_of("ClusterIP NodePort LoadBalancer ExternalName")
    spec["sessionAffinity"].one_of("None ClientIP")
    spec["internalTrafficPolicy"].one_of("Cluster Local")
    check_labels(spec["selector"])
    kind = spec["type"].value or before["type"].value or "ClusterIP"
    address = spec["clusterIP"]
    headless = (address.value or before["clusterIP"].value) == "None" or spec["clusterIPs"].value == ["None"]
    if kind == "ExternalName":
        if spec["type"]:  # without it, the Service may be turning into a plain one
            spec["externalName"].must_fit(lambda name: names.dns_subdomain(name.removesuffix(".")))
    else:
        _check_address(spec, before, spec["type"].value or "ClusterIP")
        if not headless:
            spec["ports"].require("Add a port, or write `clusterIP: None` for a headless Service.")
    _check_ports(spec["ports"], kind == "ClusterIP" and before["type"].value not in _EXPOSED)
    for external_ip in spec["externalIPs"]:
        external_ip.fits(values.ip_address)
    if kind in _EXPOSED:
        spec["externalTrafficPolicy"].one_of("Cluster Local")
    elif spec["externalTrafficPolicy"] and not spec["externalIPs"] and not old:
        spec["externalTrafficPolicy"].forbid("unless the Service is reached from outside the cluster")
    if kind != "LoadBalancer" and not old:
        if spec["loadBalancerSourceRanges"]:
            named = ("spec", "LoadBalancerSourceRanges")
            spec["loadBalancerSourceRanges"].forbid("unless the type is LoadBalancer", named)
        for field in spec.present("loadBalancerClass", "allocateLoadBalancerNodePorts"):
            field.forbid("unless the type is LoadBalancer")


def _check_address(spec: Field, before: Field, kind: str) -> None:
    address, was, named = spec["clusterIP"], before["clusterIP"].value, ("spec", "clusterIPs", 0)
    if address.value != "None":
        address.fits_if_set(values.ip_address, named)
    elif kind in _EXPOSED:
        address.refuse(f"may not be None when the type is {kind}", "Remove it, or use the type ClusterIP.", named)
    if not address or not before or before["type"].value == "ExternalName" or address.value == was:
        return
    # An address that the old manifest left out may be the one that the server chose, but never None.
    if was or (address.value == "None" and not before["clusterIPs"]):
        refuse_change(address, named)


def _check_ports(ports: Field, internal: bool) -> None:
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
        if port["targetPort"]:
            values.check_port(port["targetPort"])
        if node_port and internal:
            node_port.refuse("may not be set when the type is ClusterIP", "Remove it, or write `type: NodePort`.")
        elif node_port:
            values.check_port(node_port)
        for number, at in ((port["port"], port), (node_port, node_port)):
            key = (number.path[-1], number.value, port["protocol"].value or "TCP")
            if number and key in taken:
                at.refuse(f"repeats {key[0]} {key[1]}/{key[2]}", "Change or remove one of the two.")
            taken.add(key)


KINDS = {"Service": _check_service}
