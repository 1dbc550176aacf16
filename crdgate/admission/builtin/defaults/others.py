"""The defaults outside a pod's spec."""

from typing import Any

from crdgate.admission.builtin.defaults.table import Defaults, Functions, IfNil

DEFAULTS: Defaults = {
    "apps.v1.DeploymentSpec": {"strategy": {}, "progressDeadlineSeconds": IfNil(600)},
    "apps.v1.DeploymentStrategy": {"type": "RollingUpdate"},
    "apps.v1.RollingUpdateDeployment": {"maxSurge": IfNil("25%"), "maxUnavailable": IfNil("25%")},
    "apps.v1.StatefulSetSpec": {"podManagementPolicy": "OrderedReady"},
    "batch.v1.JobSpec": {"completionMode": IfNil("NonIndexed")},
    "core.v1.PersistentVolumeClaimSpec": {"volumeMode": IfNil("Filesystem")},
    "core.v1.PersistentVolumeSpec": {"volumeMode": IfNil("Filesystem")},
    "core.v1.ServicePort": {"protocol": "TCP"},
    "rbac.v1.RoleRef": {"apiGroup": "rbac.authorization.k8s.io"},
    "scheduling.v1.PriorityClass": {"preemptionPolicy": IfNil("PreemptLowerPriority")},
    "storage.v1.StorageClass": {"reclaimPolicy": IfNil("Delete"), "volumeBindingMode": IfNil("Immediate")},
}


def _deployment_strategy(strategy: dict[str, Any]) -> None:
    if strategy["type"] == "RollingUpdate":
        strategy.setdefault("rollingUpdate", {})


def _claim(claim: dict[str, Any]) -> None:
    """In a StatefulSet's `volumeClaimTemplates`, the server writes these whatever the manifest says."""
    claim.update(apiVersion="v1", kind="PersistentVolumeClaim")
    claim.setdefault("status", {}).setdefault("phase", "Pending")


def _job(job: dict[str, Any]) -> None:
    spec = job.setdefault("spec", {})
    if "completions" not in spec and "parallelism" not in spec:
        spec["completions"] = 1
    spec.setdefault("parallelism", 1)


FUNCTIONS: Functions = {
    "apps.v1.DeploymentStrategy": _deployment_strategy,
    "batch.v1.Job": _job,
    "core.v1.PersistentVolumeClaim": _claim,
}
