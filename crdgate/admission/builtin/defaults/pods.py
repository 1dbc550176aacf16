"""The defaults in a pod's spec."""

import re
from typing import Any

from crdgate.admission.builtin.defaults.table import Defaults, Functions, IfNil
from crdgate.admission.builtin.rules.pod_resources import total

_FILE_MODE = {"defaultMode": IfNil(0o644)}
_is_repository = re.compile(r"(?![a-f0-9]{64}\Z)[a-z0-9]++(?:(?:[._]|__|-+)[a-z0-9]++)*").fullmatch

DEFAULTS: Defaults = {
    "core.v1.PodSpec": {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "terminationGracePeriodSeconds": IfNil(30),
    },
    "core.v1.Container": {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"},
    "core.v1.ContainerPort": {"protocol": "TCP"},
    "core.v1.Probe": {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3},
    "core.v1.HTTPGetAction": {"path": "/", "scheme": "HTTP"},
    "core.v1.ObjectFieldSelector": {"apiVersion": "v1"},
    "core.v1.ResourceFieldSelector": {"divisor": "0"},
    "core.v1.ConfigMapVolumeSource": _FILE_MODE,
    "core.v1.SecretVolumeSource": _FILE_MODE,
    "core.v1.DownwardAPIVolumeSource": _FILE_MODE,
    "core.v1.ProjectedVolumeSource": _FILE_MODE,
    "core.v1.ServiceAccountTokenProjection": {"expirationSeconds": IfNil(3600)},
    "core.v1.GRPCAction": {"service": IfNil("")},
    "core.v1.HostPathVolumeSource": {"type": IfNil("")},
    "core.v1.AzureDiskVolumeSource": {
        "cachingMode": IfNil("ReadWrite"),
        "fsType": IfNil("ext4"),
        "kind": IfNil("Shared"),
        "readOnly": IfNil(False),
    },
    "core.v1.ISCSIVolumeSource": {"iscsiInterface": "default"},
    "core.v1.RBDVolumeSource": {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"},
    "core.v1.ScaleIOVolumeSource": {"storageMode": "ThinProvisioned", "fsType": "xfs"},
}


def _pod(pod: dict[str, Any]) -> None:
    """A template gets none of these."""
    spec = pod.setdefault("spec", {})
    spec.setdefault("enableServiceLinks", True)
    for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
        if limits := (resources := container.get("resources", {})).get("limits"):
            resources["requests"] = limits | resources.get("requests", {})
        for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
            port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)
    if (resources := spec.get("resources", {})).get("limits") or resources.get("requests"):
        _pod_resources(resources, spec)


def _pod_resources(resources: dict[str, Any], spec: dict[str, Any]) -> None:
    requests = resources.get("requests", {})
    pages = {name: size for name, size in total(spec, "limits").items() if name.startswith("hugepages-")}
    if limits := {name: f"{size}m" for name, size in pages.items() if name not in requests} | resources.get(
        "limits", {}
    ):
        needed = {name: f"{size}m" for name, size in total(spec, "requests").items() if name in ("cpu", "memory")}
        resources.update(limits=limits, requests=limits | needed | requests)


def _pod_spec(spec: dict[str, Any]) -> None:
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account


def _container(container: dict[str, Any]) -> None:
    if not container.get("imagePullPolicy"):
        container["imagePullPolicy"] = _pull_policy(container.get("image", ""))


def _pull_policy(image: str) -> str:
    """An image whose name does not parse has no tag."""
    name, _, digest = image.partition("@")
    path, colon, tag = name.rpartition("/")[2].partition(":")
    is_latest = (tag == "latest" or not (colon or digest)) and _is_repository(path)
    return "Always" if is_latest else "IfNotPresent"


def _volume(volume: dict[str, Any]) -> None:
    if volume.keys() <= {"name"}:
        volume["emptyDir"] = {}
    elif (image := volume.get("image")) is not None and not image.get("pullPolicy"):
        image["pullPolicy"] = _pull_policy(image.get("reference", ""))


FUNCTIONS: Functions = {
    "core.v1.Container": _container,
    "core.v1.Pod": _pod,
    "core.v1.PodSpec": _pod_spec,
    "core.v1.Volume": _volume,
}
