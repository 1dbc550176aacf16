"""The defaults that the server gives built-in kinds before any policy runs. Each function changes its argument."""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
NAME_LABEL = "kubernetes.io/metadata.name"
_FILE_MODE = 0o644


def _fill(value: Json, **defaults: Any) -> Json:
    for name, default in defaults.items():
        value.setdefault(name, default)
    return value


def _containers(spec: Json) -> list[Json]:
    return [*spec.get("containers", ()), *spec.get("initContainers", ())]


def _pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or (image and not tag and not digest) else "IfNotPresent"


def _container(container: Json) -> None:
    _fill(container, terminationMessagePath="/dev/termination-log", terminationMessagePolicy="File")
    _fill(container, imagePullPolicy=_pull_policy(container.get("image", "")))
    probes = [container[name] for name in ("livenessProbe", "readinessProbe", "startupProbe") if name in container]
    for probe in probes:
        _fill(probe, timeoutSeconds=1, periodSeconds=10, successThreshold=1, failureThreshold=3)
    for handler in (*probes, *container.get("lifecycle", {}).values()):
        if type(handler) is dict:
            _fill(handler.get("httpGet", {}), path="/", scheme="HTTP")
    for variable in container.get("env", ()):
        _fill(variable.get("valueFrom", {}).get("fieldRef", {}), apiVersion="v1")


def _pod_spec(spec: Json) -> None:
    _fill(spec, dnsPolicy="ClusterFirst", restartPolicy="Always", schedulerName="default-scheduler")
    _fill(spec, securityContext={}, terminationGracePeriodSeconds=30)
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account
    for container in _containers(spec):
        _container(container)
    for volume in spec.get("volumes", ()):
        if volume.keys() == {"name"}:
            volume["emptyDir"] = {}
        for source in ("configMap", "secret", "downwardAPI", "projected"):
            _fill(volume.get(source, {}), defaultMode=_FILE_MODE)
        _fill(volume.get("hostPath", {}), type="")


def _pod(pod: Json) -> None:
    spec = _fill(pod["spec"], enableServiceLinks=True)
    if "serviceAccount" not in spec:
        _fill(spec, serviceAccountName="default")
    _pod_spec(spec)
    for container in _containers(spec):
        resources = container["resources"]
        if "limits" in resources:
            resources["requests"] = resources["limits"] | resources.get("requests", {})
        for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
            _fill(port, hostPort=port["containerPort"])
    tolerations = spec.setdefault("tolerations", [])
    for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"):
        if not any(own.get("key", key) == key and own.get("effect") in (None, "NoExecute") for own in tolerations):
            tolerations.append({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})


def _workload(workload: Json, **defaults: Any) -> Json:
    _pod_spec(workload["spec"]["template"]["spec"])
    return _fill(workload["spec"], **defaults)


def _rolling(strategy: Json, **defaults: Any) -> None:
    if _fill(strategy, type="RollingUpdate")["type"] == "RollingUpdate":
        _fill(strategy.setdefault("rollingUpdate", {}), **defaults)


def _deployment(deployment: Json) -> None:
    spec = _workload(deployment, replicas=1, revisionHistoryLimit=10, progressDeadlineSeconds=600)
    _rolling(spec["strategy"], maxUnavailable="25%", maxSurge="25%")


def _daemon_set(daemon_set: Json) -> None:
    daemon_set["metadata"].setdefault("annotations", {}).setdefault("deprecated.daemonset.template.generation", "1")
    _rolling(_workload(daemon_set, revisionHistoryLimit=10)["updateStrategy"], maxUnavailable=1, maxSurge=0)


def _stateful_set(stateful_set: Json) -> None:
    spec = _workload(stateful_set, replicas=1, revisionHistoryLimit=10, podManagementPolicy="OrderedReady")
    if "type" not in spec["updateStrategy"] or "rollingUpdate" in spec["updateStrategy"]:
        _rolling(spec["updateStrategy"], partition=0)
    _fill(spec.setdefault("persistentVolumeClaimRetentionPolicy", {}), whenDeleted="Retain", whenScaled="Retain")
    for claim in spec.get("volumeClaimTemplates", ()):
        _fill(claim["spec"], volumeMode="Filesystem")


def _job(job: Json) -> None:
    if "parallelism" not in job["spec"]:
        _fill(job["spec"], completions=1)
    spec = _workload(job, parallelism=1, completionMode="NonIndexed", suspend=False, manualSelector=False)
    _fill(spec, backoffLimit=2**31 - 1 if "backoffLimitPerIndex" in spec else 6)
    _fill(spec, podReplacementPolicy="Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed")
    _fill(job["metadata"], labels=spec["template"]["metadata"].setdefault("labels", {}))


def _cron_job(cron_job: Json) -> None:
    spec = _fill(cron_job["spec"], concurrencyPolicy="Allow", suspend=False)
    _workload(_fill(spec, successfulJobsHistoryLimit=3, failedJobsHistoryLimit=1)["jobTemplate"])


def _service(service: Json) -> None:
    spec = _fill(service["spec"], type="ClusterIP", sessionAffinity="None")
    for port in spec.get("ports", ()):
        _fill(port, targetPort=port["port"])
    if spec["sessionAffinity"] == "ClientIP":
        _fill(spec.setdefault("sessionAffinityConfig", {}).setdefault("clientIP", {}), timeoutSeconds=10800)
    if spec["type"] != "ExternalName":
        _fill(spec, internalTrafficPolicy="Cluster")
    if spec["type"] in ("NodePort", "LoadBalancer") or (spec["type"] == "ClusterIP" and "externalIPs" in spec):
        _fill(spec, externalTrafficPolicy="Cluster")
    if spec["type"] == "LoadBalancer":
        _fill(spec, allocateLoadBalancerNodePorts=True)


def _secret(secret: Json) -> None:
    for key, plain in _fill(secret, type="Opaque").pop("stringData", {}).items():
        secret.setdefault("data", {})[key] = base64.b64encode(plain.encode(errors="replace")).decode()


def _claim(claim: Json) -> None:
    _fill(claim["spec"], volumeMode="Filesystem")
    _fill(claim["metadata"], finalizers=["kubernetes.io/pvc-protection"])


def _namespace(namespace: Json) -> None:
    namespace["metadata"].setdefault("labels", {})[NAME_LABEL] = namespace["metadata"].get("name", "")
    _fill(namespace["spec"], finalizers=["kubernetes"])


def _role_binding(binding: Json) -> None:
    binding["roleRef"]["apiGroup"] = binding["roleRef"].get("apiGroup") or "rbac.authorization.k8s.io"
    for subject in binding.get("subjects", ()):
        subject.pop("apiGroup", None)
        if subject["kind"] != "ServiceAccount":
            subject["apiGroup"] = "rbac.authorization.k8s.io"


def _network_policy(policy: Json) -> None:
    _fill(policy["spec"], policyTypes=["Ingress", "Egress"] if "egress" in policy["spec"] else ["Ingress"])
    for rule in (*policy["spec"].get("ingress", ()), *policy["spec"].get("egress", ())):
        for port in rule.get("ports", ()):
            _fill(port, protocol="TCP")


# For these kinds a field that is still missing is missing on the server too, except inside volumes.
DEFAULTS: dict[tuple[str, str], Callable[[Json], object]] = {
    ("v1", "Pod"): _pod,
    ("v1", "Service"): _service,
    ("v1", "Secret"): _secret,
    ("v1", "Namespace"): _namespace,
    ("v1", "ConfigMap"): _fill,
    ("v1", "ServiceAccount"): _fill,
    ("v1", "PersistentVolumeClaim"): _claim,
    ("apps/v1", "Deployment"): _deployment,
    ("apps/v1", "DaemonSet"): _daemon_set,
    ("apps/v1", "StatefulSet"): _stateful_set,
    ("apps/v1", "ReplicaSet"): lambda replica_set: _workload(replica_set, replicas=1),
    ("batch/v1", "Job"): _job,
    ("batch/v1", "CronJob"): _cron_job,
    ("networking.k8s.io/v1", "NetworkPolicy"): _network_policy,
    ("rbac.authorization.k8s.io/v1", "RoleBinding"): _role_binding,
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"): _role_binding,
}

# Where the manifest leaves these out, the server may fill them in, with values that crdgate does not work out.
SERVER_SET: dict[str, tuple[str, ...]] = {
    "Pod": ("spec.priority", "spec.preemptionPolicy"),
    "Service": ("spec.clusterIP", "spec.clusterIPs", "spec.ipFamilies", "spec.ipFamilyPolicy"),
    "Job": ("spec.selector",),
    "PersistentVolumeClaim": ("spec.storageClassName",),
    "PersistentVolume": ("spec.volumeMode", "spec.persistentVolumeReclaimPolicy"),
    "Ingress": ("spec.ingressClassName",),
    "HorizontalPodAutoscaler": ("spec.minReplicas", "spec.metrics"),
    "StorageClass": ("reclaimPolicy", "volumeBindingMode"),
    "PriorityClass": ("preemptionPolicy",),
    "CustomResourceDefinition": ("spec.conversion", "spec.names.singular", "spec.names.listKind"),
}
