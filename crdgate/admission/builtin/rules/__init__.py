"""The rules that built-in kinds have beyond their schemas. docs/builtin-kinds.md lists them.

Objects arrive as the server validates them: decoded, defaulted and, in an update, merged into the stored one.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from crdgate.admission.builtin.rules.field import Field, RuleContext
from crdgate.admission.outcome import Refusal
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.model import Schema

# Each module's KINDS maps a kind to its check. Beta versions, whose defaults and shapes differ, are left alone.
_MODULES = {
    ("", "v1"): {
        "pods": "Pod",
        "workloads": "ReplicationController",
        "services": "Service",
        "config": "ConfigMap Secret",
        "storage": "PersistentVolumeClaim PersistentVolume",
    },
    ("apps", "v1"): {"workloads": "Deployment StatefulSet DaemonSet ReplicaSet"},
    ("batch", "v1"): {"batch": "Job CronJob"},
    ("networking.k8s.io", "v1"): {"networking": "Ingress NetworkPolicy"},
    ("storage.k8s.io", "v1"): {"storage": "StorageClass"},
    ("rbac.authorization.k8s.io", "v1"): {"rbac": "Role ClusterRole RoleBinding ClusterRoleBinding"},
    ("autoscaling", "v1"): {"capacity": "HorizontalPodAutoscaler"},
    ("autoscaling", "v2"): {"capacity": "HorizontalPodAutoscaler"},
    ("policy", "v1"): {"capacity": "PodDisruptionBudget"},
    ("scheduling.k8s.io", "v1"): {"capacity": "PriorityClass"},
    ("admissionregistration.k8s.io", "v1"): {"webhooks": "ValidatingWebhookConfiguration MutatingWebhookConfiguration"},
}


def check_kind(
    obj: dict[str, Any], old: dict[str, Any] | None, schema: Schema, kube_version: KubeVersion
) -> list[Refusal]:
    """Runs the kind's own rules on `obj`: as a new object or, given `old`, as an update of that."""
    group, _, version = obj["apiVersion"].rpartition("/")
    check = _check_for(group, version, obj["kind"])
    if check is None:
        return []
    context = RuleContext(kube_version.minor, schema)
    old_field = Field(old, (), RuleContext(kube_version.minor, schema, exists=old is not None))
    check(Field(obj, (), context), old_field)
    return context.refusals


@cache
def _check_for(group: str, version: str, kind: str) -> Callable[[Field, Field], None] | None:
    for module, kinds in _MODULES.get((group, version), {}).items():
        if kind in kinds.split():
            check: Callable[[Field, Field], None] = import_module(f"{__name__}.{module}").KINDS[kind]
            return check
    return None
