"""What the API server would refuse, drop or warn of."""

from __future__ import annotations

from collections.abc import Callable

from crdgate.admission.api_server import Admission, is_refusal
from crdgate.core.findings import Problem
from crdgate.engine.checks.base import Check
from crdgate.engine.diff import Change, ClusterDiff
from crdgate.sync.apply import apply

_MAYBE_NEVER_STORED = "The server would refuse the earlier manifest, so it may never have been stored."


def _run(change: Change, diff: ClusterDiff, admission: Admission) -> list[Problem]:
    if admission.old is None:
        return admission.problems
    return if_stored(admission.problems, change, diff, lambda: apply(diff.desired.server, change.manifest).problems)


def if_stored(
    problems: list[Problem], change: Change, diff: ClusterDiff, as_creation: Callable[[], list[Problem]]
) -> list[Problem]:
    """What refuses only an update is uncertain if the old manifest was refused too. Fixing that must pass."""
    old, current = change.old, diff.current
    if (
        not (old and current and any(map(is_refusal, problems)))
        or old.unknown
        or not apply(current.server, old).refused
    ):
        return problems
    anyway = as_creation()
    return [
        problem.uncertain(_MAYBE_NEVER_STORED) if is_refusal(problem) and problem not in anyway else problem
        for problem in problems
    ]


CHECK = Check("admission", _run)
