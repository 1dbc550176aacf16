"""Deployments, StatefulSets, DaemonSets, ReplicaSets, ReplicationControllers and ControllerRevisions."""

from crdgate.admission.builtin.rules.changes import immutable, immutable_selector, refuse_change
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.pods import check_template, check_template_metadata, check_template_spec
from crdgate.admission.builtin.rules.selectors import check_selector, check_selects
from crdgate.admission.builtin.rules.storage import check_claim_spec
from crdgate.admission.builtin.rules.values import count_or_percent
from crdgate.core.syntax import names


def _check_controller(spec: Field) -> None:
    spec.not_negative("replicas", "minReadySeconds")
    selector = spec["selector"]
    if not (selector["matchLabels"] or selector["matchExpressions"]):
        complaint = "may not be empty" if selector.given else "is required"
        selector.refuse(complaint, "Give `matchLabels` the labels of the pod template.")
    else:
        faults = len(spec.context.refusals)
        check_selector(selector)
        if len(spec.context.refusals) == faults:
            check_selects(selector.value, spec["template"]["metadata"]["labels"])
    _check_long_running(spec["template"]["spec"])


def _check_long_running(pod: Field) -> None:
    if (policy := pod["restartPolicy"]) and policy.value != "Always":
        policy.refuse("must be Always in this kind", "Remove it, or use a Job for pods that finish.")
    if pod["activeDeadlineSeconds"].given:
        pod["activeDeadlineSeconds"].forbid("in this kind")


def _check_replica_set(obj: Field, old: Field) -> None:
    spec = obj["spec"]
    _check_controller(spec)
    check_template(spec["template"])
    immutable_selector(spec["selector"], old["spec"]["selector"])


def _check_deployment(obj: Field, old: Field) -> None:
    _check_replica_set(obj, old)
    spec = obj["spec"]
    spec.not_negative("revisionHistoryLimit")
    strategy, rolling = spec["strategy"], spec["strategy"]["rollingUpdate"]
    strategy["type"].one_of("RollingUpdate Recreate", strategy.path)
    if strategy["type"].value == "Recreate":
        if rolling.given:
            rolling.forbid("when the type is Recreate")
    elif (count_or_percent(rolling["maxSurge"], capped=False), count_or_percent(rolling["maxUnavailable"])) == (0, 0):
        rolling["maxUnavailable"].refuse("may not be 0 when maxSurge is 0", "Raise one of them, or nothing can roll.")
    deadline, ready = spec["progressDeadlineSeconds"], spec["minReadySeconds"].value or 0
    if deadline.given and deadline.value <= ready:
        deadline.refuse(f"must be above minReadySeconds, which is {ready}", "Raise it. Its default is 600.")


def _check_daemon_set(obj: Field, old: Field) -> None:
    _check_replica_set(obj, old)
    obj["spec"].not_negative("revisionHistoryLimit")
    strategy = obj["spec"]["updateStrategy"]
    strategy["type"].one_of("RollingUpdate OnDelete", strategy.path)
    if strategy["type"].value == "OnDelete":
        return
    surge, unavailable = strategy["rollingUpdate"]["maxSurge"], strategy["rollingUpdate"]["maxUnavailable"]
    extra, missing = count_or_percent(surge), count_or_percent(unavailable)
    if extra and missing and obj.since(22):
        surge.refuse("must be 0 unless maxUnavailable is 0", "Write `maxUnavailable: 0`: its default is 1.")
    elif missing == extra == 0:
        unavailable.refuse("may not be 0 when maxSurge is 0", "Raise one of them, or nothing can roll.")


def _check_stateful_set(obj: Field, old: Field) -> None:
    spec, before = obj["spec"], old["spec"]
    _check_controller(spec)
    check_template_metadata(spec["template"])
    spec["podManagementPolicy"].one_of("OrderedReady Parallel")
    strategy, rolling = spec["updateStrategy"], spec["updateStrategy"]["rollingUpdate"]
    strategy["type"].one_of(
        "RollingUpdate OnDelete Recreate" if obj.may_have_gate(37) else "RollingUpdate OnDelete", strategy.path
    )
    rolling.not_negative("partition")
    if strategy["type"].value == "OnDelete" and rolling.given:
        rolling.forbid("when the type is OnDelete")
    spec["ordinals"]["start"].at_least(0, (*spec.path, "ordinals.start"))
    for policy in spec["persistentVolumeClaimRetentionPolicy"].present("whenDeleted", "whenScaled"):
        if obj.since(27):
            policy.one_of("Retain Delete")
    if obj.since(34):  # earlier servers take any pod spec here, and refuse the pods later
        if before:
            _check_stateful_pods(before)
        if not old.context.refusals:  # a set that was stored with a bad pod spec is not checked again
            _check_stateful_pods(spec)
        if not old:
            spec["serviceName"].fits_if_set(names.dns_label)
            for claim in spec["volumeClaimTemplates"]:
                check_claim_spec(claim["spec"], template=True)
    if before:
        immutable_selector(spec["selector"], before["selector"], spec.path)
        for name in ("serviceName", "podManagementPolicy", "volumeClaimTemplates"):
            immutable(spec[name], before[name], spec.path)


def _check_stateful_pods(spec: Field) -> None:
    claims = [claim["metadata"]["name"].value or "" for claim in spec["volumeClaimTemplates"]]
    check_template_spec(spec["template"], claims)
    for claim in spec["volumeClaimTemplates"]:  # each becomes a volume of the pods
        claim["metadata"]["name"].must_fit(names.dns_label, ("spec", "template", "spec", "volumes", 0, "name"))


def _check_replication_controller(obj: Field, old: Field) -> None:
    spec = obj["spec"]
    spec.not_negative("replicas", "minReadySeconds")
    spec["selector"].require("Give the pod template labels, which also serve as the selector.")
    if spec["template"].given or spec["template"].require():
        check_selects({"matchLabels": spec["selector"].value or {}}, spec["template"]["metadata"]["labels"])
        check_template(spec["template"])
        _check_long_running(spec["template"]["spec"])


def _check_controller_revision(obj: Field, old: Field) -> None:
    obj.not_negative("revision")
    if old:
        if obj["data"].value != old["data"].value:
            refuse_change(obj["data"])
    elif not obj["data"].given:
        obj["data"].require()
    elif not isinstance(obj["data"].value, dict) and obj.since(32):
        obj["data"].refuse("must be an object", "Give the revision's state as a mapping.")


KINDS = {
    "ControllerRevision": _check_controller_revision,
    "Deployment": _check_deployment,
    "StatefulSet": _check_stateful_set,
    "DaemonSet": _check_daemon_set,
    "ReplicaSet": _check_replica_set,
    "ReplicationController": _check_replication_controller,
}
