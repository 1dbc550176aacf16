"""PersistentVolumeClaims, PersistentVolumes and StorageClasses."""

from crdgate.admission import names
from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.changes import RECREATE, immutable, immutable_selector
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.scheduling import check_node_selector
from crdgate.admission.builtin.rules.selectors import check_selector

_NOT_SOURCES = frozenset(
    "accessModes capacity claimRef mountOptions nodeAffinity persistentVolumeReclaimPolicy storageClassName "
    "volumeAttributesClassName volumeMode".split()
)


def check_host_path(source: Field) -> None:
    source["path"].must_fit(values.no_backsteps)
    source["type"].one_of("DirectoryOrCreate Directory FileOrCreate File Socket CharDevice BlockDevice")


def check_claim_spec(spec: Field) -> None:
    _check_access(spec)
    check_selector(spec["selector"])
    _check_size(spec["resources"]["requests"]["storage"], (*spec.path, "resources", "storage"))


def _check_access(spec: Field) -> None:
    modes = spec["accessModes"]
    modes.require("Add an access mode, such as ReadWriteOnce.")
    for mode in modes:
        mode.one_of("ReadWriteOnce ReadOnlyMany ReadWriteMany ReadWriteOncePod", modes.path, required=True)
    if modes and "ReadWriteOncePod" in modes.value and len(set(modes.value)) > 1:
        modes.refuse("may not hold ReadWriteOncePod with other modes", "Keep it alone, or remove it.")
    spec["volumeMode"].one_of("Filesystem Block")
    spec["storageClassName"].fits_if_set(names.dns_subdomain)


def _check_size(size: Field, named: tuple[str | int, ...]) -> None:
    if not size.given:
        size.require("Give a size, such as 10Gi.", named)
    elif (amount := values.amount(size.value)) is not None and amount <= 0:
        size.refuse(f"must be above zero, not {size.value}", "Give a size, such as 10Gi.", named)


def _check_claim(claim: Field, old: Field) -> None:
    spec, before = claim["spec"], old["spec"]
    check_claim_spec(spec)
    if not before:
        return
    for name in ("accessModes", "volumeMode"):
        immutable(spec[name], before[name], spec.path)
    immutable_selector(spec["selector"], before["selector"], spec.path)
    for name in ("storageClassName", "volumeName"):
        if before[name]:  # otherwise the cluster chose, or it may still be set
            immutable(spec[name], before[name], spec.path)
    size, was = spec["resources"]["requests"]["storage"], before["resources"]["requests"]["storage"]
    new_bytes, old_bytes = values.amount(size.value), values.amount(was.value)
    if new_bytes and old_bytes and new_bytes < old_bytes:
        capacity = values.amount(old["status"]["capacity"]["storage"].value)
        if capacity is None or new_bytes <= capacity:  # a failed expansion may be taken back
            size.refuse(f"cannot shrink from {was.value} to {size.value}", f"{RECREATE} The data may go with it.")


def _check_volume(volume: Field, old: Field) -> None:
    spec, before = volume["spec"], old["spec"]
    _check_access(spec)
    if spec["capacity"].require("Give `storage` a size, such as 10Gi."):
        size = spec["capacity"]["storage"]
        _check_size(size, size.path if size.given else size.path[:-1])
    spec["persistentVolumeReclaimPolicy"].one_of("Retain Delete Recycle")
    sources = [source for name, source in spec.entries() if name not in _NOT_SOURCES]
    if not sources:
        spec.refuse("needs a volume source", "Add one, such as csi, nfs or local.")
    if len(sources) == 1:
        spec["nfs"].require_fields("server", "path")
        spec["csi"].require_fields("driver", "volumeHandle")
        if spec["hostPath"].given:
            check_host_path(spec["hostPath"])
        if spec["local"].given:
            spec["local"].require_fields("path")
            spec["nodeAffinity"].require("Say which node has the local volume.")
    check_node_selector(spec["nodeAffinity"]["required"])
    if before:
        immutable(spec["volumeMode"], before["volumeMode"], ("volumeMode",))
        for name in ("csi", "nfs", "local", "hostPath"):
            immutable(spec[name], before[name], ("spec", "persistentvolumesource"), ("controllerExpandSecretRef",))


def _check_class(obj: Field, old: Field) -> None:
    obj["provisioner"].must_fit(lambda name: names.qualified_name(name.lower()))
    obj["reclaimPolicy"].one_of("Delete Retain")
    obj["volumeBindingMode"].one_of("Immediate WaitForFirstConsumer")
    if old:
        for name in ("provisioner", "parameters", "reclaimPolicy", "volumeBindingMode"):
            immutable(obj[name], old[name])


KINDS = {"PersistentVolumeClaim": _check_claim, "PersistentVolume": _check_volume, "StorageClass": _check_class}
