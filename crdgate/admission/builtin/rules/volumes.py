"""A pod's volumes."""

from collections.abc import Collection, Hashable

from crdgate.admission import names
from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.storage import check_claim_spec, check_host_path
from crdgate.admission.words import listing

_NEEDED = {
    "configMap": ("name",),
    "secret": ("secretName",),
    "persistentVolumeClaim": ("claimName",),
    "nfs": ("server", "path"),
    "csi": ("driver",),
}
# The server blames the later of two sources, in this order. All others follow.
_ORDER = ("emptyDir", "hostPath", "secret", "nfs", "persistentVolumeClaim", "downwardAPI", "configMap", "projected")


def check_volumes(volumes: Field, claims: Collection[str]) -> list[str]:
    """Gives the names that containers may mount. A StatefulSet's `claims` replace volumes of the same name."""
    seen: set[Hashable] = set()
    mountable = list(claims)
    for volume in volumes:
        name = volume["name"]
        if name.value in claims:
            continue
        name.must_fit(names.dns_label)
        name.unique(seen)
        mountable.append(name.value or "")
        sources = sorted((key for key in volume.value if key != "name"), key=lambda key: (*_ORDER, key).index(key))
        if len(sources) > 1 and "image" not in sources:  # image is dropped where its feature gate is off
            advice = f"Keep one of {listing(sources)}. A patch removes the other by setting it to null."
            volume[sources[1]].refuse(f"may not be set together with {sources[0]}", advice)
        elif sources:
            _check_source(sources[0], volume[sources[0]])
    return mountable


def _check_source(kind: str, source: Field) -> None:
    source.require_fields(*_NEEDED.get(kind, ()))
    if kind == "hostPath":
        check_host_path(source)
    elif kind == "ephemeral":
        if source["volumeClaimTemplate"].require():
            check_claim_spec(source["volumeClaimTemplate"]["spec"])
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
