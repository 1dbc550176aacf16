"""A pod's volumes, and how its containers mount them."""

from collections.abc import Collection, Hashable, Mapping

from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.downward_api import VOLUME_FIELDS, check_field_ref, check_resource_ref
from crdgate.admission.builtin.rules.feature_gates import kept
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_template_metadata
from crdgate.admission.builtin.rules.storage import check_claim_spec
from crdgate.admission.builtin.rules.table import Check, between, choice, each, fits, since, struct
from crdgate.admission.builtin.rules.volumes import SOURCES, csi_driver
from crdgate.admission.messages import show
from crdgate.core.syntax import names
from crdgate.core.words import listing

CLAIM = "persistentVolumeClaim"
# Of two sources in one volume, the server reports the later in this order.
_SOURCE_ORDER = (
    "emptyDir hostPath gitRepo gcePersistentDisk awsElasticBlockStore secret nfs iscsi glusterfs flocker "
    "persistentVolumeClaim rbd cinder cephfs quobyte downwardAPI fc flexVolume configMap azureFile vsphereVolume "
    "photonPersistentDisk portworxVolume azureDisk storageos projected scaleIO csi ephemeral image"
).split()


def check_volumes(volumes: Field, claims: Collection[str]) -> dict[str, str]:
    """Checks a pod's volumes, and returns the source of each that containers may mount.

    `claims` are a StatefulSet's volumeClaimTemplates, which replace volumes of the same name.
    """
    seen: set[Hashable] = set()
    mountable = dict.fromkeys(claims, CLAIM)
    for volume in volumes:
        name = volume["name"]
        if name.value in claims:
            continue
        if volume["image"].given and not volume.since(35):  # dropped whole, with its mounts
            mountable.setdefault(name.value or "", "image")
            continue
        name.must_fit(names.dns_label)
        name.unique(seen)
        sources = [key for key in volume.value if key in _POD_SOURCES] or ["emptyDir"]
        first, *others = sorted(sources, key=_SOURCE_ORDER.index)
        mountable[name.value or ""] = first
        if others:
            advice = f"Keep one of {listing(sources)}. A patch removes the other by setting it to null."
            volume[others[0]].refuse(f"may not be set together with {first}", advice)
        else:
            _POD_SOURCES[first](volume[first])
        if volume["iscsi"]["initiatorName"] and len(name) + len(volume["iscsi"]["targetPortal"]) > 63:
            name.refuse("and iscsi.targetPortal may have at most 63 characters together", "Shorten the name.")
    return mountable


def check_ephemeral_claims(pod_name: str, volumes: Field) -> None:
    """A pod's ephemeral volumes get claims that are named after it."""
    created = {f"{pod_name}-{volume['name'].value}": volume for volume in volumes if volume["ephemeral"].given}
    for name, volume in created.items():
        if len(name) > 253:
            volume["name"].refuse("and the pod's name may have at most 252 characters together", "Shorten one.")
    for volume in volumes:
        if (claim := volume[CLAIM]["claimName"]).value in created:
            claim.refuse("names the claim of one of the pod's ephemeral volumes", "Mount that volume instead.")


def check_mounts(container: Field, volumes: Mapping[str, str]) -> None:
    paths: set[Hashable] = set()
    for mount in container["volumeMounts"]:
        _check_volume_name(mount["name"], volumes)
        mount["mountPath"].require()
        mount["mountPath"].unique(paths)
        if len(mount) > 2:
            _check_mount_options(mount, container)
    if devices := container["volumeDevices"]:
        used: set[Hashable] = {mount["name"].value for mount in container["volumeMounts"]}
        for device in devices:
            name = device["name"]
            _check_volume_name(name, volumes)
            name.unique(used)
            if volumes.get(name.value, CLAIM) not in (CLAIM, "ephemeral"):
                name.refuse("must name a persistentVolumeClaim or ephemeral volume", "Use `volumeMounts` for others.")
            device["devicePath"].must_fit(values.no_backsteps)
            device["devicePath"].unique(paths)


def _check_volume_name(name: Field, volumes: Collection[str]) -> None:
    if name.require() and name.value not in volumes:
        known = f" The pod has {listing(map(show, volumes), 'and')}." if volumes else ""
        name.refuse(f"is {show(name.value)}, but the pod has no such volume", f"Add it to `volumes`.{known}")


def _check_mount_options(mount: Field, container: Field) -> None:
    for part in mount.present("subPath", "subPathExpr"):
        part.fits(values.descending_path, (*mount.path[:-1], part.path[-1]))
    if mount["subPath"] and mount["subPathExpr"]:
        mount["subPathExpr"].forbid("together with subPath")
    if (mode := mount["mountPropagation"]).given:
        named = (*mount.path[:-1], "mountPropagation")
        mode.one_of("None HostToContainer Bidirectional", named, required=True)
        if mode.value == "Bidirectional" and not container["securityContext"]["privileged"]:
            mode.refuse("may be Bidirectional only in a privileged container", "Use HostToContainer.", named)
    if (recursive := kept(mount["recursiveReadOnly"])).given:
        named = (*mount.path[:-1], "recursiveReadOnly")
        recursive.one_of("Disabled IfPossible Enabled", named, required=True)
        if recursive.value in ("IfPossible", "Enabled") and not (mount["readOnly"] and mode.value in (None, "None")):
            recursive.forbid("unless readOnly is true and mountPropagation is None", named)


def _file_path(path: str) -> str | None:
    return values.descending_path(path) or ("may not start with '..'" if path.startswith("..") else None)


def _check_mode(mode: Field) -> None:
    if not 0 <= mode.value <= 0o777:
        advice = "File modes are octal: write 0644 with its leading zero, or 420 in decimal."
        mode.refuse(f"must be from 0 to 0777 (511), not {mode.value}", advice)


def _check_claim_template(template: Field) -> None:
    check_template_metadata(template["metadata"])
    check_claim_spec(template["spec"], template=True)


def _check_projections(sources: Field) -> None:
    paths: set[Hashable] = set()
    for source in sources:
        _PROJECTION(source)
        found = source.present("secret", "configMap", "downwardAPI", "serviceAccountToken")
        if len(found) > 1:
            source.refuse("may hold only one source", "Give each source an item of its own.")
        for projection in found:
            for item in projection["items"]:
                item["path"].unique(paths, sources.path[:-1])


_KEYS = each(struct("key path", path=fits(_file_path), mode=_check_mode))
_POD_FILES = each(
    struct(
        "path",
        lambda file: file.exactly_one("fieldRef", "resourceFieldRef"),
        path=fits(_file_path),
        mode=_check_mode,
        fieldRef=lambda reference: check_field_ref(reference, VOLUME_FIELDS),
        resourceFieldRef=struct("containerName", check_resource_ref),
    )
)
_PROJECTION = struct(
    secret=struct("name", items=_KEYS),
    configMap=struct("name", items=_KEYS),
    downwardAPI=struct(items=_POD_FILES),
    serviceAccountToken=struct("path", path=since(30, fits(_file_path)), expirationSeconds=between(600, 2**32)),
)
_POD_SOURCES: dict[str, Check] = {
    **SOURCES,
    CLAIM: struct("claimName"),
    "configMap": struct("name", defaultMode=_check_mode, items=_KEYS),
    "csi": struct(
        "driver", driver=fits(csi_driver), nodePublishSecretRef=struct("name", name=fits(names.dns_subdomain))
    ),
    "downwardAPI": struct(defaultMode=_check_mode, items=_POD_FILES),
    "emptyDir": struct(sizeLimit=values.check_not_negative),
    "ephemeral": struct("volumeClaimTemplate", volumeClaimTemplate=_check_claim_template),
    "gitRepo": struct("repository", directory=fits(values.descending_path)),
    "image": struct(pullPolicy=choice("Always IfNotPresent Never")),
    "projected": struct(defaultMode=_check_mode, sources=_check_projections),
    "secret": struct("secretName", defaultMode=_check_mode, items=_KEYS),
}
