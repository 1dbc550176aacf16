"""From sure moves to edits that were tried: for `crdgate upgrade`, a run's page and the upgrade planner alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from crdgate.check import Request
from crdgate.findings import Result
from crdgate.inputs import Input
from crdgate.objects import Manifest
from crdgate.survey import settings_of, take_survey
from crdgate.upgrade.fix import Files, Plan, Rerun, checked_plan
from crdgate.upgrade.sure_move import SureMove


def plan_moves(
    request: Request, moves: Sequence[SureMove], result: Result, run: Callable[[Request], Result]
) -> tuple[Plan, Result]:
    """The plan, and the result once it is carried out. `run(request)` gave `result`; its trees must still be open."""
    if not moves:
        return Plan(), result

    def rerun(inputs: Sequence[Input]) -> Rerun:
        edited = replace(request, tree=None, inputs=inputs)
        return Rerun(run(edited), _objects(edited))

    files = Files(request.revision().inputs, request.limits)
    return checked_plan(moves, files, Rerun(result, _objects(request)), rerun)


def _objects(request: Request) -> list[Manifest]:
    revision = request.revision()
    survey = take_survey(revision, settings_of(revision, request.limits), request.means())
    return [manifest for target in survey.targets.values() for manifest in target.manifests]
