"""The defaults of the kinds that run pods."""

from typing import Any

from crdgate.admission.builtin.defaults.table import Defaults, Functions, IfNil

_ONE, _HISTORY = IfNil(1), IfNil(10)

DEFAULTS: Defaults = {
    "apps.v1.DaemonSetSpec": {"updateStrategy": {}, "revisionHistoryLimit": _HISTORY},
    "apps.v1.DaemonSetUpdateStrategy": {"type": "RollingUpdate"},
    "apps.v1.RollingUpdateDaemonSet": {"maxSurge": IfNil(0), "maxUnavailable": _ONE},
    "apps.v1.DeploymentSpec": {
        "replicas": _ONE,
        "strategy": {},
        "revisionHistoryLimit": _HISTORY,
        "progressDeadlineSeconds": IfNil(600),
    },
    "apps.v1.DeploymentStrategy": {"type": "RollingUpdate"},
    "apps.v1.RollingUpdateDeployment": {"maxSurge": IfNil("25%"), "maxUnavailable": IfNil("25%")},
    "apps.v1.ReplicaSetSpec": {"replicas": _ONE},
    "apps.v1.StatefulSetSpec": {
        "replicas": _ONE,
        "podManagementPolicy": "OrderedReady",
        "updateStrategy": {},
        "revisionHistoryLimit": _HISTORY,
        "persistentVolumeClaimRetentionPolicy": {},
    },
    "apps.v1.RollingUpdateStatefulSetStrategy": {"partition": IfNil(0)},
    "apps.v1.StatefulSetPersistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
    "batch.v1.CronJobSpec": {
        "concurrencyPolicy": "Allow",
        "suspend": IfNil(False),
        "successfulJobsHistoryLimit": IfNil(3),
        "failedJobsHistoryLimit": _ONE,
    },
    "batch.v1.PodFailurePolicyOnPodConditionsPattern": {"status": "True"},
    "core.v1.ReplicationControllerSpec": {"replicas": _ONE},
}


def _strategy(strategy: dict[str, Any]) -> None:
    if strategy["type"] == "RollingUpdate":
        strategy.setdefault("rollingUpdate", {})


def _stateful_set_strategy(strategy: dict[str, Any]) -> None:
    if not strategy.get("type"):
        strategy["type"] = "RollingUpdate"
        _strategy(strategy)


def _replication_controller(spec: dict[str, Any]) -> None:
    if not spec.get("selector") and (labels := spec.get("template", {}).get("metadata", {}).get("labels")):
        spec["selector"] = dict(labels)


def _job(job: dict[str, Any]) -> None:
    """A CronJob's template gets none of these."""
    spec = job.setdefault("spec", {})
    if "completions" not in spec and "parallelism" not in spec:
        spec["completions"] = 1
    defaults = {
        "parallelism": 1,
        "backoffLimit": 2**31 - 1 if "backoffLimitPerIndex" in spec else 6,
        "completionMode": "NonIndexed",
        "manualSelector": False,
        "suspend": False,
        "podReplacementPolicy": "Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed",
    }
    spec.update(defaults | spec)


FUNCTIONS: Functions = {
    "apps.v1.DaemonSetUpdateStrategy": _strategy,
    "apps.v1.DeploymentStrategy": _strategy,
    "apps.v1.StatefulSetUpdateStrategy": _stateful_set_strategy,
    "batch.v1.Job": _job,
    "core.v1.ReplicationControllerSpec": _replication_controller,
}
