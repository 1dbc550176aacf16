"""Dynamic resource allocation: DeviceClasses, ResourceClaims and their templates, and ResourceSlices."""

import re

from crdgate.admission.builtin.rules.expressions import check_expression, record
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_node_selector, check_template_metadata
from crdgate.admission.builtin.rules.table import (
    Check,
    all_of,
    always,
    at_least,
    at_most,
    distinct,
    each,
    fits,
    kind,
    struct,
)
from crdgate.admission.builtin.rules.volumes import csi_driver
from crdgate.cel.typecheck.types import BOOL, DYN, STRING, map_of
from crdgate.core.syntax import names

_is_semver = re.compile(r"(?:(?:0|[1-9][0-9]*)\.){2}(?:0|[1-9][0-9]*)(?:[-+][-+.0-9A-Za-z]+)?").fullmatch
_BY_DOMAIN = map_of(STRING, map_of(STRING, DYN))
_VARIABLES = {"device": record("driver", attributes=_BY_DOMAIN, capacity=_BY_DOMAIN, allowMultipleAllocations=BOOL)}


def _attribute_name(name: str) -> str | None:
    domain, slash, identifier = name.rpartition("/")
    if "/" in domain:  # the server lets these pass
        return None
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,31}", identifier):
        return "must end in an identifier of at most 32 letters, digits and '_'"
    return csi_driver(domain) if slash else None


def _full_attribute_name(name: str) -> str | None:
    return _attribute_name(name) if "/" in name else "needs a domain, as in example.com/model"


def _pool_name(name: str) -> str | None:
    return next(filter(None, map(names.dns_subdomain, name.split("/"))), None)


def _check_parameters(parameters: Field) -> None:
    if not isinstance(parameters.value, dict):
        parameters.refuse("must be a map", "Give the driver's settings as a map.")


def _check_selector(expression: Field) -> None:
    at_most(10240)(expression)
    check_expression(expression, _VARIABLES, "bool dyn")


_check_selectors = struct(selectors=each(struct("cel", cel=always(expression=_check_selector)), most=32))
_check_config = struct(
    config=each(
        struct("opaque", opaque=struct("driver", always(parameters=_check_parameters), driver=fits(csi_driver))),
        most=32,
    )
)


def _check_devices_wanted(request: Field) -> None:
    request["deviceClassName"].must_fit(names.dns_subdomain)
    _check_selectors(request)
    request["allocationMode"].one_of("ExactCount All")
    request["count"].at_least(0)
    if request["allocationMode"].value == "All" and request["count"]:
        request["count"].forbid("when the allocationMode is All")


def _check_request(request: Field) -> None:
    if request["exactly"].given == bool(request["firstAvailable"]):
        request.refuse("needs exactly one of `exactly` or `firstAvailable`", "Give one of the two.")


def _check_references(devices: Field) -> None:
    known = {request["name"].value for request in devices["requests"]}
    for request in devices["requests"]:
        known |= {f"{request['name'].value}/{option['name'].value}" for option in request["firstAvailable"]}
    for entry in (*devices["constraints"], *devices["config"]):
        distinct()(entry["requests"])
        for name in entry["requests"]:
            name.fits(lambda text: None if text in known else "must name a request of this claim")
    for constraint in devices["constraints"]:
        if constraint["distinctAttribute"].given and not constraint["matchAttribute"].given:
            constraint["distinctAttribute"].fits(_full_attribute_name)
        else:
            constraint["matchAttribute"].must_fit(_full_attribute_name)


def _named(check: Check, most: int) -> Check:
    return all_of(distinct("name"), each(struct("name", check, name=fits(names.dns_label)), most))


_check_claim = struct(
    devices=struct(
        "",
        _check_config,
        _check_references,
        constraints=at_most(32),
        requests=_named(
            struct(
                "", _check_request, exactly=_check_devices_wanted, firstAvailable=_named(_check_devices_wanted, most=8)
            ),
            most=32,
        ),
    )
)


def _check_nodes(spec: Field) -> None:
    chosen = spec.present("nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection")
    if sum(bool(field) or field.value == {} for field in chosen) != 1:
        spec.refuse("needs exactly one of nodeName, nodeSelector or allNodes", "Give one of the three.")


def _check_names(entries: Field) -> None:
    for name, entry in entries.entries():
        if fault := _attribute_name(name):
            entry.refuse(f"has a name that {fault}", "Rename it.")


def _check_attributes(attributes: Field) -> None:
    _check_names(attributes)
    for _, attribute in attributes.entries():
        attribute.exactly_one("bool", "int", "string", "version")
        at_most(64)(attribute["string"])
        attribute["version"].fits(lambda text: None if _is_semver(text) else "must be a version such as 1.2.3")


_check_pool = struct(
    "name resourceSliceCount",
    name=all_of(fits(_pool_name), at_most(253)),
    generation=at_least(0),
    resourceSliceCount=at_least(1),
)
_check_slice = struct(
    "driver",
    _check_nodes,
    always(pool=_check_pool),
    driver=fits(csi_driver),
    nodeName=fits(names.dns_subdomain),
    nodeSelector=struct("", check_node_selector, nodeSelectorTerms=at_most(1)),
    devices=_named(struct(attributes=_check_attributes, capacity=_check_names), most=128),
)

KINDS = {
    "DeviceClass": kind(struct(spec=all_of(_check_selectors, _check_config))),
    "ResourceClaim": kind(struct(spec=_check_claim), fixed="spec"),
    "ResourceClaimTemplate": kind(
        struct(spec=struct(spec=_check_claim, metadata=check_template_metadata)), fixed="spec"
    ),
    "ResourceSlice": kind(always(spec=_check_slice), fixed="spec.driver spec.pool.name spec.nodeName"),
}
