"""Forms about whether a field is set: `requires`, `unused` and `controllerOwned`."""

from crdgate.core.findings import format_path
from crdgate.policy.forms.base import Breach, PathsForm
from crdgate.policy.forms.immutable import differ
from crdgate.policy.paths import Pattern
from crdgate.policy.spots import Spot, is_set
from crdgate.policy.subject import Subject
from crdgate.source.objects import value_at


class Requires(PathsForm):
    def triggers(self) -> list[Pattern]:
        return [()]

    def judge(self, subject: Subject, spot: Spot, when: str) -> Breach | None:
        return None if is_set(spot.value) else Breach(spot.path, f"{format_path(spot.path)} must be set{when}.")


class Unused(PathsForm):
    def judge(self, subject: Subject, spot: Spot, when: str) -> Breach | None:
        if not _is_written(subject, spot):
            return None
        return Breach(spot.path, f"{format_path(spot.path)} is set, but is not used{when}.")


class ControllerOwned(PathsForm):
    severity = "warning"

    def judge(self, subject: Subject, spot: Spot, when: str) -> Breach | None:
        if not _is_written(subject, spot) or not differ(spot.value, spot.old):
            return None
        return Breach(spot.path, f"{format_path(spot.path)} is set here, but the controller fills it in{when}.")


def _is_written(subject: Subject, spot: Spot) -> bool:
    """The manifest sets it. Nobody could remove what a CRD's default puts there."""
    return is_set(spot.value) and is_set(value_at(subject.manifest.value, spot.path))
