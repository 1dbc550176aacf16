"""The defaults in a pod's spec."""

from typing import Any

from crdgate.admission.builtin.defaults.table import Defaults, Functions, IfNil

_FILE_MODE = {"defaultMode": IfNil(0o644)}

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
}


def _pod(pod: dict[str, Any]) -> None:
    pod.setdefault("spec", {}).setdefault("enableServiceLinks", True)


def _pod_spec(spec: dict[str, Any]) -> None:
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account


def _container(container: dict[str, Any]) -> None:
    if not container.get("imagePullPolicy"):
        name, _, digest = container.get("image", "").partition("@")
        tag = name.rpartition("/")[2].partition(":")[2]
        is_latest = tag == "latest" or (name and not tag and not digest)
        container["imagePullPolicy"] = "Always" if is_latest else "IfNotPresent"


FUNCTIONS: Functions = {"core.v1.Pod": _pod, "core.v1.PodSpec": _pod_spec, "core.v1.Container": _container}
