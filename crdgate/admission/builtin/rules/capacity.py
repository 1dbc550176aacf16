"""HorizontalPodAutoscalers, PodDisruptionBudgets and PriorityClasses."""

from crdgate.admission.builtin.rules.changes import immutable, refuse_change
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_selector
from crdgate.admission.builtin.rules.values import count_or_percent
from crdgate.core.syntax import names

MAX_USER_PRIORITY = 1_000_000_000
_METRICS = ("Resource", "ContainerResource", "Pods", "Object", "External")


def _check_autoscaler(autoscaler: Field, old: Field) -> None:
    spec = autoscaler["spec"]
    for name in ("kind", "name"):
        spec["scaleTargetRef"][name].must_fit(names.path_segment)
    least, most = spec["minReplicas"], spec["maxReplicas"]
    least.at_least(0)  # a feature gate decides on 0
    if most.require("Give the largest number of pods, at least 1.") and most.value < max(least.value or 1, 1):
        most.refuse(f"is {most.value}, which is below minReplicas ({least.value or 1})", "Raise it.")
    for metric in spec["metrics"]:
        _check_metric(metric)
    for rules in spec["behavior"].present("scaleUp", "scaleDown"):
        rules["stabilizationWindowSeconds"].between(0, 3600)
        rules["selectPolicy"].one_of("Max Min Disabled")
        for policy in rules["policies"]:
            policy["type"].one_of("Pods Percent", required=True)
            for name, largest in (("value", 2**31 - 1), ("periodSeconds", 1800)):
                if policy[name].require():
                    policy[name].between(1, largest)


def _check_metric(metric: Field) -> None:
    kind = metric["type"].value
    metric["type"].one_of(" ".join(_METRICS), required=True)
    if kind not in _METRICS:
        return
    source = metric[kind[0].lower() + kind[1:]]
    if not source.given:
        source.require(f"Describe the metric, since its type is {kind}.")
        return
    target = source["target"]
    target["type"].one_of("Utilization Value AverageValue", required=True)
    target["averageUtilization"].at_least(1)
    if kind.endswith("Resource"):
        source["name"].require()
        found = target.present("averageUtilization", "averageValue")
        if len(found) != 1:
            named = (*target.path, "averageValue" if found else "averageUtilization")
            target.refuse("needs exactly one of averageUtilization or averageValue", "Give one of the two.", named)
    else:
        source["metric"]["name"].require()


def _check_budget(budget: Field, old: Field) -> None:
    spec = budget["spec"]
    bounds = spec.present("minAvailable", "maxUnavailable")
    if len(bounds) > 1:
        spec.refuse("may not have both minAvailable and maxUnavailable", "Keep one of the two.")
    for bound in bounds:
        count_or_percent(bound)
    check_selector(spec["selector"])
    if spec.since(27):
        spec["unhealthyPodEvictionPolicy"].one_of("IfHealthyBudget AlwaysAllow")


def _check_priority_class(obj: Field, old: Field) -> None:
    name, value = obj["metadata"]["name"], obj["value"]
    if not (name.value or "").startswith("system-"):
        value.between(-(2**31), MAX_USER_PRIORITY)
    elif name.value not in ("system-node-critical", "system-cluster-critical"):
        name.refuse("may not start with system-, which Kubernetes keeps for itself", "Rename the class.")
    obj["preemptionPolicy"].one_of("PreemptLowerPriority Never")
    if old:
        if value.given and value.value != (old["value"].value or 0):
            refuse_change(value)
        immutable(obj["preemptionPolicy"], old["preemptionPolicy"])


KINDS = {
    "HorizontalPodAutoscaler": _check_autoscaler,
    "PodDisruptionBudget": _check_budget,
    "PriorityClass": _check_priority_class,
}
