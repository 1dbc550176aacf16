"""What could not be checked in an object: a value that only the cluster knows, or an update of an unknown object."""

from __future__ import annotations

from crdgate.admission.api_server import Admission
from crdgate.core.findings import FieldPath, Problem, format_path
from crdgate.core.words import listing
from crdgate.engine.checks.base import Check
from crdgate.engine.diff import Change, ClusterDiff
from crdgate.source.objects import Manifest


def _run(change: Change, diff: ClusterDiff, admission: Admission) -> list[Problem]:
    problems = [_ambiguous(change.candidates)] if change.candidates else []
    if unknown := change.manifest.unknown:
        problems += [_unknown_value(path, text) for path, text in unknown.items() if text]
    return problems


def _ambiguous(olds: tuple[Manifest, ...]) -> Problem:
    places = listing(sorted({f"{old.place} ({old.namespace})" if old.namespace else old.place for old in olds}), most=4)
    message = f"This may be an update of the object in {places}. It was checked as a new object."
    advice = "Rules that compare it with its old value were not run. Give it a namespace, or move and edit it apart."
    return Problem("coverage.ambiguous", ("metadata", "name"), message, advice, "warning")


def _unknown_value(path: FieldPath, text: str) -> Problem:
    message = f"Only the cluster knows the value of {text}, so what depends on it was not checked."
    advice = f"It is used in {format_path(path)}. To have it checked, keep its value in the repository."
    return Problem("coverage.unresolved", path, message, advice, "warning", once=True)


CHECK = Check("coverage", _run)
