"""The volume sources that both a pod and a PersistentVolume may have."""

import re

from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.table import Check, between, choice, choice_if_set, fits, fits_if_set, struct
from crdgate.core.syntax import names

_is_iscsi_name = re.compile(
    r"(?=iqn)(?s:.*)iqn\.\d{4}-\d\d\.[-.a-zA-Z0-9]+:[^,;*&$|\s]+|eui.[a-zA-Z0-9]{16}|naa.[a-zA-Z0-9]{32}", re.ASCII
).fullmatch
_is_host_and_port = re.compile(r"(?:\[[^\[\]]*\]|[^:\[\]]*):[^:\[\]]*").fullmatch
_BYTE = between(0, 255)
_NAMED = struct("name")


def csi_driver(name: str) -> str | None:
    return "may have at most 63 characters" if len(name) > 63 else names.dns_subdomain(name.lower())


def _iscsi_name(name: str) -> str | None:
    return None if _is_iscsi_name(name) else "must be like iqn.2001-04.com.example:disk, or an eui. or naa. name"


def _registries(text: str) -> str | None:
    return None if all(map(_is_host_and_port, text.split(","))) else "must list host:port pairs, with commas between"


def _check_chap(source: Field) -> None:
    if (source["chapAuthDiscovery"] or source["chapAuthSession"]) and not source["secretRef"].given:
        source["secretRef"].require("CHAP authentication needs a Secret.")


def _check_fibre_channel(source: Field) -> None:
    targets, lun = source["targetWWNs"], source["lun"]
    if bool(targets) == bool(source["wwids"]):
        targets.refuse("or wwids must be set, but not both", "Give exactly one of the two.")
    if targets:
        lun.between(0, 255)
        if not lun.given:
            lun.require("targetWWNs needs a `lun`.")


def _check_flocker(source: Field) -> None:
    if bool(source["datasetName"]) == bool(source["datasetUUID"]):
        source.refuse("needs exactly one of datasetName or datasetUUID", "Give exactly one of the two.")


def _check_flex_options(options: Field) -> None:
    for key, option in options.entries():
        if f".{key.partition('/')[0].lower()}".endswith((".kubernetes.io", ".k8s.io")):
            option.refuse("has a key in a domain that Kubernetes reserves", "Rename the option.")


def _check_azure_uri(source: Field) -> None:
    kind = source["kind"].value or "Shared"
    prefix = "/subscriptions/" if kind == "Managed" else "https://"
    source["diskURI"].fits_if_set(
        lambda uri: None if uri.startswith(prefix) else f"must start with {prefix} when the kind is {kind}"
    )


SOURCES: dict[str, Check] = {
    "awsElasticBlockStore": struct("volumeID", partition=_BYTE),
    "azureDisk": struct(
        "diskName diskURI",
        _check_azure_uri,
        cachingMode=choice("None ReadOnly ReadWrite"),
        kind=choice("Shared Dedicated Managed"),
    ),
    "azureFile": struct("secretName shareName"),
    "cephfs": struct("monitors"),
    "cinder": struct("volumeID", secretRef=_NAMED),
    "fc": _check_fibre_channel,
    "flexVolume": struct("driver", options=_check_flex_options),
    "flocker": struct("", _check_flocker, datasetName=fits(lambda name: "may not hold '/'" if "/" in name else None)),
    "gcePersistentDisk": struct("pdName", partition=_BYTE),
    "glusterfs": struct("endpoints path"),
    "hostPath": struct(
        "path",
        path=fits(values.no_backsteps),
        type=choice_if_set("DirectoryOrCreate Directory FileOrCreate File Socket CharDevice BlockDevice"),
    ),
    "iscsi": struct("targetPortal iqn", _check_chap, iqn=fits(_iscsi_name), initiatorName=fits(_iscsi_name), lun=_BYTE),
    "nfs": struct("server path", path=fits(lambda path: None if path[0] == "/" else "must be an absolute path")),
    "photonPersistentDisk": struct("pdID"),
    "portworxVolume": struct("volumeID"),
    "quobyte": struct(
        "registry volume",
        registry=fits(_registries),
        tenant=fits(lambda name: "may have at most 64 characters" if len(name) > 64 else None),
    ),
    "rbd": struct("monitors image"),
    "scaleIO": struct("gateway system volumeName"),
    "storageos": struct(
        "volumeName", volumeName=fits(names.dns_label), volumeNamespace=fits_if_set(names.dns_label), secretRef=_NAMED
    ),
    "vsphereVolume": struct("volumePath"),
}
