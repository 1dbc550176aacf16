"""Tries a plan in memory, and keeps it only if every object then renders as was meant."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from crdgate.core.errors import CouldNotRun
from crdgate.core.findings import Finding, Result
from crdgate.source.inputs import Input
from crdgate.source.objects import Manifest
from crdgate.upgrade.fix.document import CannotFix, moved
from crdgate.upgrade.fix.files import EditableFiles
from crdgate.upgrade.fix.plan import FixPlan, RefusedMove, identity, plan_fix
from crdgate.upgrade.fix.sites import Gone, dropped

if TYPE_CHECKING:
    from crdgate.upgrade.field_move import FieldMove

_HOLD_PATCHES = ("kustomize.toolkit.fluxcd.io", "argoproj.io")
_LOST = ("upgrade.field-pruned", "admission.unknown-field")


@dataclass(frozen=True)
class UpgradeRun:
    """The upgrade over some inputs: its result, and every object that they render."""

    result: Result
    objects: Sequence[Manifest]


def verified_plan(
    moves: Sequence[FieldMove], files: EditableFiles, before: UpgradeRun, run: Callable[[Sequence[Input]], UpgradeRun]
) -> FixPlan:
    """A plan that fails its check changes nothing."""
    gone: set[tuple[str, str]] = set()
    while True:
        plan = plan_fix(moves, files.read, before.objects, gone)
        if not plan.changes:
            return plan
        try:
            after = run(files.overlaid(plan.changes))
            # The run says which of the emptied parents the new CRDs do not have.
            lost = {
                (finding.kind or "", finding.field or "") for finding in after.result.findings if finding.rule in _LOST
            }
            if any(dropped(move, gone | lost) != dropped(move, gone) for move in plan.made):
                gone |= lost
                continue
            _compare_errors(before.result, after.result)
            _compare_objects(before.objects, after.objects, plan, gone)
        except (CannotFix, CouldNotRun) as error:
            reason = f"the edits failed their check, so no file is changed: {error}"
            return FixPlan(refusals=plan.refusals + [RefusedMove(move, reason) for move in plan.made])
        return plan


def _compare_errors(before: Result, after: Result) -> None:
    def key(finding: Finding) -> tuple[str | None, ...]:
        return finding.target, finding.kind, finding.name, finding.field, None if finding.field else finding.rule

    known = {key(finding) for finding in before.findings if finding.fails}
    for finding in after.findings:
        if finding.fails and key(finding) not in known:
            raise CannotFix(f"they would bring {finding.rule} in {finding.file}: {finding.message.rstrip('.')}")


def _compare_objects(before: Sequence[Manifest], after: Sequence[Manifest], plan: FixPlan, gone: Gone) -> None:
    made: dict[tuple[str, str], dict[Any, FieldMove]] = defaultdict(dict)
    for move in plan.made:
        made[identity(move.manifest)][move.source] = move
    found = Counter(_summary(manifest, manifest.value) for manifest in after)
    for manifest in before:
        value = manifest.value
        for move in made[identity(manifest)].values():
            value = moved(value, move.source, move.destination, dropped(move, gone))
        summary = _summary(manifest, value)
        found[summary] -= 1
        if found[summary] < 0:
            raise CannotFix(f"{manifest.kind} {manifest.name} in {manifest.place} would change in another way")
    if len(after) != len(before):
        raise CannotFix("they would bring another object")


def _summary(manifest: Manifest, value: Any) -> tuple[str, str]:
    return manifest.place, json.dumps(_unpatched(value) if manifest.group in _HOLD_PATCHES else value, sort_keys=True)


def _unpatched(value: Any) -> Any:
    """Inline patches are judged by the objects that they give."""
    if type(value) is dict:
        return {key: _unpatched(item) for key, item in value.items() if key != "patch" or type(item) is not str}
    return list(map(_unpatched, value)) if type(value) is list else value
