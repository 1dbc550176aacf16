"""HorizontalPodAutoscalers, PodDisruptionBudgets and PriorityClasses."""

from crdgate.admission.builtin.rules.changes import immutable, refuse_change
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.quotas import container_resource_name
from crdgate.admission.builtin.rules.selectors import check_selector
from crdgate.admission.builtin.rules.table import (
    all_of,
    always,
    at_least,
    between,
    choice,
    each,
    fits,
    struct,
    union,
)
from crdgate.admission.builtin.rules.values import check_positive, count_or_percent
from crdgate.core.syntax import names

MAX_USER_PRIORITY = 1_000_000_000
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_METRICS = {
    name: name[0].lower() + name[1:] for name in ("Resource", "ContainerResource", "Pods", "Object", "External")
}
# For each source of a metric: the targets of which it needs one, and whether it may have both.
_TARGETS = {
    "resource": (("averageUtilization", "averageValue"), False),
    "containerResource": (("averageUtilization", "averageValue"), False),
    "pods": (("averageValue",), True),
    "object": (("averageValue", "value"), True),
    "external": (("averageValue", "value"), False),
}
_CPU_TARGET = ("spec", "metrics", 0, "resource", "target", "averageUtilization")


def _check_some_policy(rules: Field) -> None:
    rules["policies"].require("Add a policy, or remove `policies` to get the default ones.")


_check_reference = struct("kind name", kind=fits(names.path_segment), name=fits(names.path_segment))
_check_identifier = always(metric=struct("name", name=fits(names.path_segment)))
_check_source = always(
    target=struct(
        "type",
        type=choice("Utilization Value AverageValue"),
        value=check_positive,
        averageValue=check_positive,
        averageUtilization=at_least(1),
    )
)
_check_scaling = struct(
    "",
    _check_some_policy,
    stabilizationWindowSeconds=between(0, 3600),
    selectPolicy=choice("Max Min Disabled"),
    policies=each(
        struct(
            "type value periodSeconds", type=choice("Pods Percent"), value=at_least(1), periodSeconds=between(1, 1800)
        )
    ),
)
_check_metric = struct(
    "",
    union("type", _METRICS),
    resource=struct("name"),
    containerResource=struct("name container", name=fits(container_resource_name), container=fits(names.dns_label)),
    pods=_check_identifier,
    object=all_of(_check_identifier, always(describedObject=_check_reference)),
    external=_check_identifier,
)
_check_autoscaler_spec = struct(
    "",
    always(scaleTargetRef=_check_reference),
    targetCPUUtilizationPercentage=lambda at: at.at_least(1, _CPU_TARGET),
    metrics=each(_check_metric),
    behavior=struct(scaleUp=_check_scaling, scaleDown=_check_scaling),
)


def _check_autoscaler(autoscaler: Field, old: Field) -> None:
    spec = autoscaler["spec"]
    _check_autoscaler_spec(spec)
    if spec.since(34):
        _check_api_versions(spec, old["spec"])
    least, most = spec["minReplicas"], spec["maxReplicas"]
    # With such a metric, a feature gate decides on 0.
    least.at_least(0 if any(metric["type"].value in ("Object", "External") for metric in spec["metrics"]) else 1)
    if most.require("Give the largest number of pods, at least 1.") and most.value < max(least.value or 1, 1):
        most.refuse(f"is {most.value}, which is below minReplicas ({least.value or 1})", "Raise it.")
    for metric in spec["metrics"]:
        for source in metric.present(_METRICS.get(metric["type"].value, "")):
            _check_source(source)
            _check_target(source["target"], *_TARGETS[str(source.path[-1])])


def _check_api_versions(spec: Field, before: Field) -> None:
    """What was stored before the server checked these may stay."""
    target, was = spec["scaleTargetRef"], before["scaleTargetRef"]
    version = target["apiVersion"].value or ""
    if not was or (version, target["kind"].value) != (was["apiVersion"].value or "", was["kind"].value):
        grouped = "/" in version.lstrip("/") or target["kind"].value == "ReplicationController"
        if version.count("/") > 1 or not grouped:
            target["apiVersion"].refuse("must name an API group and a version", "Write one such as apps/v1.")
    stored = [metric["object"]["describedObject"]["apiVersion"].value or "" for metric in before["metrics"]]
    for metric in spec["metrics"] if all(text.count("/") < 2 for text in stored) else ():
        described = metric["object"]["describedObject"]["apiVersion"]
        described.fits(lambda text: "may hold only one '/'" if text.count("/") > 1 else None)


def _check_target(target: Field, wanted: tuple[str, ...], both: bool) -> None:
    found = target.present(*wanted)
    if not found:
        target.refuse(f"needs {' or '.join(wanted)}", "Give the value to aim at.", (*target.path, wanted[0]))
    elif len(found) > 1 and not both:
        target.refuse(f"may not have both {' and '.join(wanted)}", "Give one of the two.", found[1].path)


def _check_budget(budget: Field, old: Field) -> None:
    spec = budget["spec"]
    bounds = spec.present("minAvailable", "maxUnavailable")
    if len(bounds) > 1:
        spec.refuse("may not have both minAvailable and maxUnavailable", "Keep one of the two.")
    for bound in bounds:
        count_or_percent(bound)
    check_selector(spec["selector"])
    if spec.since(27) and spec["unhealthyPodEvictionPolicy"].given:
        spec["unhealthyPodEvictionPolicy"].one_of("IfHealthyBudget AlwaysAllow", required=True)


def _check_priority_class(obj: Field, old: Field) -> None:
    name, value = obj["metadata"]["name"], obj["value"]
    if not (name.value or "").startswith("system-"):
        value.between(-(2**31), MAX_USER_PRIORITY)
    elif name.value not in _SYSTEM_PRIORITIES:
        name.refuse("may not start with system-, which Kubernetes keeps for itself", "Rename the class.")
    elif value.value != _SYSTEM_PRIORITIES[name.value]:
        value.refuse(f"must be {_SYSTEM_PRIORITIES[name.value]} in this class", "Use that value.", name.path)
    obj["preemptionPolicy"].one_of("PreemptLowerPriority Never", required=obj["preemptionPolicy"].given)
    if old:
        if (value.value or 0) != (old["value"].value or 0):
            refuse_change(value)
        immutable(obj["preemptionPolicy"], old["preemptionPolicy"])


KINDS = {
    "HorizontalPodAutoscaler": _check_autoscaler,
    "PodDisruptionBudget": _check_budget,
    "PriorityClass": _check_priority_class,
}
