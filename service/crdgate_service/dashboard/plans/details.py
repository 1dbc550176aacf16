"""One change of a plan with all its objects, and one repository with its patch."""

import re
from dataclasses import dataclass

from flask import abort
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from crdgate.backend.auth.principals import Principal
from crdgate.backend.db.models import Repository
from crdgate.backend.db.plans import PlanChange, PlanFinding, PlanTask
from crdgate_service.dashboard.plans.common import PlanObject, PlanRepository, PlanSummary, objects, open_plan
from crdgate_service.dashboard.plans.overview import PlannedChange, changes
from crdgate_service.routing import Download
from crdgate_service.shapes import Paged, Paging
from crdgate_service.state import backend

PATCH_LINES = 1000


@dataclass(frozen=True)
class PlanChangeObjects:
    plan: PlanSummary
    change: PlannedChange
    objects: list[PlanObject]
    paging: Paging


@dataclass(frozen=True)
class PlanRepositoryDetail:
    plan: PlanSummary
    result: PlanRepository
    patch: str
    patch_is_cut: bool
    patch_steps: list[str]
    notes: list[str]
    unfixed: list[PlanObject]
    paging: Paging


def plan_change(who: Principal, arguments: Paged, plan_id: int, change_id: str) -> PlanChangeObjects:
    """Every object of yours that one change reaches."""
    with backend().store.read() as session:
        summary, mine = open_plan(session, who, plan_id)
        found = changes(session, mine, Paging.of(1, 1), PlanChange.change == change_id)
        if not found:
            abort(404, "This plan has no such change.")
        return PlanChangeObjects(
            summary, found[0], *_page(session, mine & (PlanFinding.change == change_id), arguments)
        )


def plan_repository(who: Principal, arguments: Paged, plan_id: int, repository_id: int) -> PlanRepositoryDetail:
    """One repository's verdict, the start of its patch, and what the patch leaves unfixed."""
    with backend().store.read() as session:
        summary, task, repository = _open(session, who, plan_id, repository_id)
        lines = (task.patch or b"").decode(errors="replace").split("\n", PATCH_LINES)
        patch, is_cut = "\n".join(lines[:PATCH_LINES]), any(lines[PATCH_LINES:])
        own = PlanFinding.task_id == task.id
        fixed = PlanChange.change.in_(select(PlanFinding.change).where(own, PlanFinding.fixed))
        steps = session.scalars(select(PlanChange.step).filter_by(task_id=task.id).where(fixed).distinct())
        about = patch, is_cut, sorted(filter(None, steps)), task.notes
        unfixed = _page(session, own & ~PlanFinding.fixed, arguments)
        return PlanRepositoryDetail(summary, PlanRepository.of(task, repository), *about, *unfixed)


def plan_patch(who: Principal, plan_id: int, repository_id: int) -> Download:
    """The patch for `git apply`, against the commit that was replayed."""
    with backend().store.read() as session:
        _, task, repository = _open(session, who, plan_id, repository_id)
        if not task.patch:
            abort(404, "This plan has no patch for that repository.")
        return Download(task.patch, f"{re.sub(r'[^A-Za-z0-9_.]+', '-', repository.name)}-plan-{plan_id}.patch")


def _open(session: Session, who: Principal, plan_id: int, id: int) -> tuple[PlanSummary, PlanTask, Repository]:
    summary, mine = open_plan(session, who, plan_id)
    row = session.execute(select(PlanTask, Repository).join(Repository).where(mine, Repository.id == id)).first()
    if row is None:
        abort(404, "This plan has no such repository.")
    return summary, row[0], row[1]


def _page(session: Session, chosen: ColumnElement[bool], arguments: Paged) -> tuple[list[PlanObject], Paging]:
    total = session.scalars(select(func.count(PlanFinding.id)).join(PlanTask).where(chosen)).one()
    paging = Paging.of(total, arguments.page)
    rows = session.execute(objects(chosen).offset(paging.offset).limit(paging.size))
    return [PlanObject.of(row) for row in rows], paging
