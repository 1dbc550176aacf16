"""The scale subresource: the fields that it names must hold a replica count and a selector."""

from collections.abc import Iterator
from typing import Any

from crdgate.admission.outcome import Refusal

_MAX_REPLICAS = 2**31 - 1
_ABSENT, _BELOW_A_SCALAR = object(), object()


def check_scale(resource: dict[str, Any], scale: dict[str, str]) -> Iterator[Refusal]:
    for role in ("specReplicasPath", "statusReplicasPath", "labelSelectorPath"):
        path = tuple(scale.get(role, "").removeprefix(".").split("."))
        value: Any = resource
        for step in path:
            if value is None or value is _ABSENT:
                value = _ABSENT
            else:
                value = value.get(step, _ABSENT) if type(value) is dict else _BELOW_A_SCALAR
        if value is _ABSENT:
            continue
        if role == "labelSelectorPath":
            if type(value) is not str:
                yield Refusal(path, "is the scale selector, and must be a string", "Write it as `app=web`.")
        elif type(value) is not int or not 0 <= value <= _MAX_REPLICAS:
            complaint = f"is the replica count, and must be an integer from 0 to {_MAX_REPLICAS}"
            yield Refusal(path, complaint, "Set it to a number of replicas.")
