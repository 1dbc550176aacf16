"""The annotations of a pod that the server validates."""

import json
import re
from typing import Any

from crdgate.admission.builtin.rules import values
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.scheduling import check_toleration
from crdgate.admission.messages import show

APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
MIRROR = "kubernetes.io/config.mirror"
_POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
_SECCOMP = "container.seccomp.security.alpha.kubernetes.io/"
_TOLERATIONS = "scheduler.alpha.kubernetes.io/tolerations"
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_TOLERATION_TYPES = {"key": str, "operator": str, "value": str, "effect": str, "tolerationSeconds": int}
_is_cost = re.compile(r"0|[1-9][0-9]{0,9}|-0*[0-9]{1,10}").fullmatch
_PROFILE_TYPES = {"runtime/default": "RuntimeDefault", "docker/default": "RuntimeDefault", "unconfined": "Unconfined"}


def check_pod_annotations(annotations: Field, pod: Field, named: tuple[str | int, ...]) -> None:
    """`named` is where the server says that the annotations are."""
    for key, annotation in annotations.entries():
        if "kubernetes.io/" not in key:
            continue
        at = (*named, key)
        if key == MIRROR and not pod["nodeName"]:
            annotation.refuse("needs a nodeName", "Remove it: the kubelet sets it on static pods.", at)
        elif key == _DELETION_COST and pod.since(22):
            annotation.fits(_deletion_cost, at)
        elif key == _TOLERATIONS and annotation:
            _check_tolerations(annotation, named)
        elif key == _POD_SECCOMP or key.startswith(_SECCOMP):
            annotation.fits(_seccomp_profile, at)
        elif key.startswith(APPARMOR):
            annotation.fits_if_set(_apparmor_profile, at)
            if (name := key.removeprefix(APPARMOR)) not in [item["name"].value for item in _containers(pod)]:
                annotation.refuse(f"names {show(name)}, but the pod has no such container", "Change the key.", at)


def check_profiles_agree(annotations: Field, pod: Field, is_pod: bool) -> None:
    """An annotation and a field that both choose a seccomp or AppArmor profile must choose the same."""
    shared = pod["securityContext"]
    _check_agrees(annotations[_POD_SECCOMP], shared["seccompProfile"])
    for container in _containers(pod):
        context, name = container["securityContext"], container["name"].value
        _check_agrees(annotations[f"{_SECCOMP}{name}"], context["seccompProfile"])
        annotation, profile = annotations[f"{APPARMOR}{name}"], context["appArmorProfile"]
        if profile.given:
            _check_agrees(annotation, profile)
        elif not (is_pod and annotation):  # a new pod's container takes its profile from the annotation
            _check_agrees(annotation, shared["appArmorProfile"], profile)


def _containers(pod: Field) -> list[Field]:
    return [*pod["containers"], *pod["initContainers"], *pod["ephemeralContainers"]]


def _check_agrees(annotation: Field, profile: Field, named: Field | None = None) -> None:
    if not (annotation.given and profile):
        return
    kind, local = profile["type"].value, profile["localhostProfile"].value
    if (_PROFILE_TYPES.get(annotation.value) or annotation.value) != (kind if local is None else f"localhost/{local}"):
        differing = "localhostProfile" if local and annotation.value.startswith("localhost/") else "type"
        complaint = f"must be the profile that the annotation {annotation.path[-1]} chooses"
        profile.refuse(complaint, "Remove the annotation.", (*(profile if named is None else named).path, differing))


def _deletion_cost(text: str) -> str | None:
    return None if len(text) < 99 and _is_cost(text) and -(2**31) <= int(text) < 2**31 else "must be a 32-bit integer"


def _seccomp_profile(name: str) -> str | None:
    if name.startswith("localhost/"):
        return values.descending_path(name.removeprefix("localhost/"))
    return None if name in _PROFILE_TYPES else "must be runtime/default, unconfined or localhost/PATH"


def _apparmor_profile(name: str) -> str | None:
    known = name in ("runtime/default", "unconfined") or name.startswith("localhost/")
    return None if known else "must be runtime/default, unconfined or localhost/NAME"


def _check_tolerations(annotation: Field, named: tuple[str | int, ...]) -> None:
    try:
        parsed = json.loads(annotation.value)
        items: list[Any] = [] if parsed is None else [{} if item is None else item for item in parsed]
        # Go matches the names of fields without regard to case.
        folded = [{key.lower(): value for key, value in item.items()} for item in items]
    except (ValueError, TypeError, AttributeError, RecursionError):
        annotation.refuse("must be a JSON list of tolerations", "Move them to `tolerations` in the spec.", named)
        return
    tolerations = [
        {name: item[name.lower()] for name, kind in _TOLERATION_TYPES.items() if type(item.get(name.lower())) is kind}
        for item in folded
    ]
    for toleration in Field(tolerations, annotation.path, annotation.context):
        check_toleration(toleration)
