"""The kinds of storage.k8s.io: classes, and what CSI drivers declare."""

from crdgate.admission.builtin.rules.changes import immutable
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_selector
from crdgate.admission.builtin.rules.table import (
    all_of,
    always,
    at_least,
    at_most,
    between,
    choice,
    choice_if_set,
    distinct,
    each,
    fits,
    kind,
    struct,
)
from crdgate.admission.builtin.rules.values import check_not_negative
from crdgate.admission.builtin.rules.volumes import csi_driver
from crdgate.core.syntax import names

_MAX_PARAMETER_BYTES = 256 * 1024
_check_provisioner = fits(lambda name: names.qualified_name(name.lower()))


def _check_parameters(parameters: Field) -> None:
    at_most(512)(parameters)
    if "" in parameters.value:
        parameters.refuse("may not have an empty key", "Name the parameter.")
    size = sum(len(f"{key}{text}".encode(errors="replace")) for key, text in parameters.value.items())
    if size > _MAX_PARAMETER_BYTES:
        parameters.refuse(f"may hold at most {_MAX_PARAMETER_BYTES} bytes, not {size}", "Shorten them.")


def _check_topologies(terms: Field) -> None:
    seen: list[dict[str, set[str]]] = []
    for term in terms:
        expressions = term["matchLabelExpressions"]
        expressions.require()
        distinct("key")(expressions)
        each(struct("key values", key=fits(names.qualified_name), values=distinct()))(expressions)
        labels = {entry["key"].value: set(entry["values"].value or ()) for entry in expressions}
        if labels and labels in seen:
            expressions.refuse("repeats an earlier term", "Remove one of the two.")
        seen.append(labels)


_check_class = struct(
    "provisioner",
    provisioner=_check_provisioner,
    parameters=_check_parameters,
    reclaimPolicy=choice_if_set("Delete Retain"),
    volumeBindingMode=choice("Immediate WaitForFirstConsumer"),
    allowedTopologies=_check_topologies,
)
_check_driver_spec = struct(
    fsGroupPolicy=choice("ReadWriteOnceWithFSType File None"),
    volumeLifecycleModes=each(choice("Persistent Ephemeral")),
    tokenRequests=all_of(distinct("audience"), each(struct(expirationSeconds=between(600, 2**32)))),
)
_check_node_driver = struct(
    "name nodeID",
    name=fits(csi_driver),
    nodeID=at_most(256),
    allocatable=struct(count=at_least(0)),
    topologyKeys=all_of(distinct(), each(fits(names.qualified_name))),
)
_check_capacity = struct(
    "storageClassName",
    storageClassName=fits(names.dns_subdomain),
    nodeTopology=check_selector,
    capacity=check_not_negative,
)
_check_attachment = struct(
    "attacher nodeName",
    always(source=lambda source: source.exactly_one("persistentVolumeName", "inlineVolumeSpec")),
    attacher=fits(csi_driver),
    nodeName=fits(names.dns_subdomain),
    source=struct(persistentVolumeName=fits(names.dns_subdomain)),
)


def _check_driver(driver: Field, old: Field) -> None:
    spec = driver["spec"]
    _check_driver_spec(spec)
    fixed = "attachRequired volumeLifecycleModes" + " podInfoOnMount fsGroupPolicy" * (not spec.since(29))
    for name in fixed.split() if old else ():
        immutable(spec[name], old["spec"][name], ("spec", "attachedRequired") if name == "attachRequired" else None)


def _check_node(node: Field, old: Field) -> None:
    drivers = node["spec"]["drivers"]
    all_of(distinct("name"), each(_check_node_driver))(drivers)
    stored = {driver["name"].value: driver for driver in old["spec"]["drivers"]}
    fixed = ["nodeID", "topologyKeys"] + ["allocatable"] * (not node.since(35))
    for driver in drivers:
        for name in fixed if driver["name"].value in stored else ():
            immutable(driver[name], stored[driver["name"].value][name])


KINDS = {
    "StorageClass": kind(_check_class, fixed="provisioner parameters reclaimPolicy volumeBindingMode"),
    "VolumeAttributesClass": kind(
        struct("driverName parameters", driverName=_check_provisioner, parameters=_check_parameters),
        fixed="driverName parameters",
    ),
    "CSIDriver": _check_driver,
    "CSINode": _check_node,
    "CSIStorageCapacity": kind(_check_capacity, fixed="nodeTopology storageClassName"),
    "VolumeAttachment": kind(always(spec=_check_attachment), fixed="spec"),
}
