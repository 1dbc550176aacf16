"""PersistentVolumeClaims, PersistentVolumes, StorageClasses, and a pod's volumes."""

from collections.abc import Collection, Hashable

from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.changes import RECREATE, immutable, immutable_selector
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_node_selector, check_selector
from crdgate.core.syntax import names
from crdgate.core.words import listing

_NOT_SOURCES = frozenset(
    "accessModes capacity claimRef mountOptions nodeAffinity persistentVolumeReclaimPolicy storageClassName "
    "volumeAttributesClassName volumeMode".split()
)

_REQUIRED_BY_SOURCE = {
    "configMap": ("name",),
    "secret": ("secretName",),
    "persistentVolumeClaim": ("claimName",),
    "nfs": ("server", "path"),
    "csi": ("driver",),
}
# Of two sources in one volume, the server reports the later in this order. Unlisted sources come last.
_SOURCE_ORDER = "emptyDir hostPath secret nfs persistentVolumeClaim downwardAPI configMap projected".split()


def _check_host_path(source: Field) -> None:
    source["path"].must_fit(values.no_backsteps)
    source["type"].one_of("DirectoryOrCreate Directory FileOrCreate File Socket CharDevice BlockDevice")


def _check_claim_spec(spec: Field) -> None:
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
    _check_claim_spec(spec)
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
            _check_host_path(spec["hostPath"])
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


def check_volumes(volumes: Field, claims: Collection[str]) -> list[str]:
    """Checks a pod's volumes, and returns the names that containers may mount.

    `claims` are a StatefulSet's volumeClaimTemplates, which replace volumes of the same name.
    """
    seen: set[Hashable] = set()
    mountable = list(claims)
    for volume in volumes:
        name = volume["name"]
        if name.value in claims:
            continue
        name.must_fit(names.dns_label)
        name.unique(seen)
        mountable.append(name.value or "")
        sources = [key for key in volume.value if key != "name"]
        sources.sort(key=lambda key: (*_SOURCE_ORDER, key).index(key))
        if len(sources) > 1 and "image" not in sources:  # image is dropped where its feature gate is off
            advice = f"Keep one of {listing(sources)}. A patch removes the other by setting it to null."
            volume[sources[1]].refuse(f"may not be set together with {sources[0]}", advice)
        elif sources:
            _check_source(sources[0], volume[sources[0]])
    return mountable


def _check_source(kind: str, source: Field) -> None:
    source.require_fields(*_REQUIRED_BY_SOURCE.get(kind, ()))
    if kind == "hostPath":
        _check_host_path(source)
    elif kind == "ephemeral":
        if source["volumeClaimTemplate"].require():
            _check_claim_spec(source["volumeClaimTemplate"]["spec"])
    elif kind in ("configMap", "secret", "projected", "downwardAPI"):
        _check_mode(source["defaultMode"])
    if kind in ("configMap", "secret"):
        for item in source["items"]:
            item["key"].require()
            item["path"].must_fit(values.descending_path)
            _check_mode(item["mode"])


def _check_mode(mode: Field) -> None:
    if mode and not 0 <= mode.value <= 0o777:
        advice = "File modes are octal: write 0644 with its leading zero, or 420 in decimal."
        mode.refuse(f"must be from 0 to 0777 (511), not {mode.value}", advice)


KINDS = {"PersistentVolumeClaim": _check_claim, "PersistentVolume": _check_volume, "StorageClass": _check_class}
