"""What an update may change in a pod, or in a template that is otherwise fixed."""

from collections.abc import Iterable
from typing import Any

from crdgate.admission.builtin.rules.changes import RECREATE, immutable, refuse_change
from crdgate.admission.builtin.rules.feature_gates import STILL_OFF, dropped
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.pod_annotations import APPARMOR, MIRROR
from crdgate.admission.builtin.rules.scheduling import REQUIRED

_MUTABLE = ("containers.*.image", "initContainers.*.image", "activeDeadlineSeconds", "tolerations", "schedulingGates")
# Admission plugins fill these in, and put them back in an update that leaves them out.
_FILLED_IN = ("priority", "preemptionPolicy")
# What a feature gate drops, where the field's name alone does not tell, or the struct around it goes too.
_DROPPED_UNTIL = {"resources": 34, "containers.*.restartPolicy": 35, "containers.*.lifecycle.stopSignal": STILL_OFF}
_DEFAULT_TOLERATIONS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def check_pod_update(pod: Field, old: Field) -> None:
    spec, before = pod["spec"], old["spec"]
    _check_annotations(pod["metadata"]["annotations"], old["metadata"]["annotations"])
    for name in ("containers", "initContainers"):
        if len(spec[name]) != len(before[name]):
            spec[name].refuse("cannot gain or lose a container once the pod exists", RECREATE)
            return
    deadline, was = spec["activeDeadlineSeconds"], before["activeDeadlineSeconds"]
    if was.given and (not deadline.given or deadline.value > was.value):
        deadline.refuse(f"can only be lowered once the pod exists, and was {was.value}", RECREATE)
    kept = [_identity(toleration) for toleration in spec["tolerations"]]
    if any(
        _identity(item) not in kept for item in before["tolerations"] if item["key"].value not in _DEFAULT_TOLERATIONS
    ):
        spec["tolerations"].refuse("can only gain items once the pod exists", RECREATE)
    for gate in spec["schedulingGates"]:
        if gate.value not in (before["schedulingGates"].value or ()):
            gate["name"].refuse("cannot be added once the pod exists", RECREATE)
    mutable = [*_MUTABLE, *(name for name in _FILLED_IN if not spec[name].given or not before[name].given)]
    if {spec["serviceAccountName"].value, before["serviceAccountName"].value} <= {None, "", "default"}:
        mutable += ("serviceAccountName", "serviceAccount")
    if before["schedulingGates"]:
        mutable += ("nodeSelector", "affinity.nodeAffinity")
        _check_narrowed(spec, before)
    check_unchanged(spec, before, mutable)


def check_unchanged(new: Field, old: Field, mutable: Iterable[str], spec: str = "") -> None:
    """`mutable` are the dotted paths that may change, with `*` for each item. `spec` leads to the pod's spec."""
    mutable = [*mutable, *(spec + path for path, minor in _DROPPED_UNTIL.items() if not new.since(minor))]
    pods = (new["spec"], old["spec"]) if spec else (new, old)
    value, was = new.value, old.value
    images = {volume["name"].value for pod in pods for volume in pod["volumes"] if volume["image"].given}
    if images and not new.since(35):
        value, was = _without_volumes(value, images), _without_volumes(was, images)
    for path in mutable:
        value, was = _without(value, path.split(".")), _without(was, path.split("."))
    immutable(Field(value, new.path, new.context), Field(was, old.path, old.context), ignore=dropped(new))


def _without_volumes(value: Any, names: set[str], field: str = "") -> Any:
    """A server that has image volumes off drops them, and their mounts."""
    if type(value) is dict:
        return {key: _without_volumes(item, names, key) for key, item in value.items()}
    if type(value) is not list:
        return value
    is_named = field in ("volumes", "volumeMounts")
    return [_without_volumes(item, names) for item in value if not (is_named and item.get("name") in names)]


def _without(value: Any, steps: list[str]) -> Any:
    step, *rest = steps
    if step == "*":
        return [_without(item, rest) for item in value]
    if not value or step not in value:
        return value
    inner = _without(value[step], rest) if rest else None
    return {name: item for name, item in value.items() if name != step} | ({step: inner} if inner else {})


def _identity(toleration: Field) -> list[str]:
    return [toleration[name].value or "" for name in ("key", "operator", "value", "effect")]


def _check_annotations(annotations: Field, before: Field) -> None:
    for key in {**(before.value or {}), **(annotations.value or {})}:
        if (key == MIRROR or key.startswith(APPARMOR)) and annotations[key].value != before[key].value:
            refuse_change(annotations[key])


def _check_narrowed(spec: Field, before: Field) -> None:
    """A pod that waits at a scheduling gate may ask more of its node, but not less."""
    complaint = "can only gain requirements once the pod exists"
    if any(spec["nodeSelector"][key].value != label.value for key, label in before["nodeSelector"].entries()):
        spec["nodeSelector"].refuse(complaint, RECREATE)
    terms, old_terms = (pod["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] for pod in (spec, before))
    if old_terms and len(terms) != len(old_terms):
        terms.refuse("cannot gain or lose a term once the pod exists", RECREATE)
        return
    for term, was in zip(terms, old_terms, strict=False):
        pairs = [(term[name].value or [], was[name].value or []) for name in ("matchExpressions", "matchFields")]
        was_empty = not any(earlier for _, earlier in pairs)  # an empty term matches no node
        if any(now != earlier if was_empty else now[: len(earlier)] != earlier for now, earlier in pairs):
            term.refuse(complaint, RECREATE)
