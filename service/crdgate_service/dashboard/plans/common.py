"""What the planner's pages share. Every count is of the repositories that the reader may see."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from flask import abort
from sqlalchemy import ColumnElement, Row, Select, func, select
from sqlalchemy.orm import Session

from crdgate.backend.auth.principals import Principal
from crdgate.backend.auth.tokens import READ_RUNS
from crdgate.backend.db.models import QUEUED, RUNNING, Repository
from crdgate.backend.db.plans import PlanFinding, PlanTask, UpgradePlan
from crdgate.backend.jobs.outcome import ERROR_PREFIX
from crdgate.engine.impact import BREAKS, SAFE, UNAFFECTED, UNKNOWN
from crdgate_service.forge_links import file_url
from crdgate_service.shapes import RepositoryName, Time

NO_SUCH_PLAN = "There is no such upgrade plan."


@dataclass(frozen=True)
class PlanTotals:
    repositories: int
    pending: int
    breaks: int
    unknown: int
    safe: int
    unaffected: int
    objects: int
    broken_objects: int
    mended_objects: int


@dataclass(frozen=True)
class PlanSummary:
    id: int
    title: str
    source: str
    kinds: list[str]
    error: str | None
    created_by: str
    created_at: Time
    totals: PlanTotals


@dataclass(frozen=True)
class PlanObject:
    repository: RepositoryName
    target: str | None
    kind: str
    namespace: str | None
    name: str | None
    field: str
    file: str | None
    line: int | None
    url: str | None
    message: str
    help: str
    fixed_by_patch: bool

    @classmethod
    def of(cls, row: Row[PlanFinding, str | None, Repository]) -> Self:
        found, sha, repository = row
        url = file_url(repository, sha, found.file, found.line)
        subject = found.target, found.kind, found.namespace, found.name, found.field
        details = found.message, found.help, found.fixed
        return cls(RepositoryName.of(repository), *subject, found.file, found.line, url, *details)


@dataclass(frozen=True)
class PlanRepository:
    repository: RepositoryName
    state: str
    reason: str
    sha: str | None
    objects: int
    broken_objects: int
    mended_objects: int
    patched_files: int

    @classmethod
    def of(cls, task: PlanTask, repository: Repository) -> Self:
        counts = task.objects, task.broken, task.fixed, task.patched_files
        return cls(RepositoryName.of(repository), task.state, task.reason, task.sha, *counts)


def readable(session: Session, who: Principal) -> ColumnElement[bool]:
    return PlanTask.repository_id.is_not(None) & who.reaches(session, READ_RUNS, PlanTask.repository_id)


def open_plan(session: Session, who: Principal, plan_id: int) -> tuple[PlanSummary, ColumnElement[bool]]:
    """The plan, and the condition for the reader's tasks in it."""
    plan, mine = session.get(UpgradePlan, plan_id), readable(session, who)
    found = summaries(session, who, [plan], mine) if plan else []
    if not found:
        abort(404, NO_SUCH_PLAN)
    return found[0], (PlanTask.plan_id == plan_id) & mine


def summaries(
    session: Session, who: Principal, plans: Sequence[UpgradePlan], mine: ColumnElement[bool]
) -> list[PlanSummary]:
    sums = func.sum(PlanTask.objects), func.sum(PlanTask.broken), func.sum(PlanTask.fixed)
    counted = select(PlanTask.plan_id, PlanTask.state, func.count(), *sums)
    counted = counted.where(mine, PlanTask.plan_id.in_([plan.id for plan in plans]))
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for id, state, tasks, objects, broken, fixed in session.execute(counted.group_by(PlanTask.plan_id, PlanTask.state)):
        counts[id].update({state: tasks, "all": tasks, "objects": objects, "broken": broken, "fixed": fixed})
    sources = select(Repository).where(Repository.id.in_([plan.source_repository_id or 0 for plan in plans]))
    hidden = {source.id for source in session.scalars(sources) if not who.may(READ_RUNS, source)}
    return [_summary(plan, counts[plan.id], plan.source_repository_id in hidden) for plan in plans if plan.id in counts]


def objects(*conditions: ColumnElement[bool]) -> Select[PlanFinding, str | None, Repository]:
    """Rows for `PlanObject.of`."""
    joined = select(PlanFinding, PlanTask.sha, Repository).join(PlanTask, PlanTask.id == PlanFinding.task_id)
    return joined.join(Repository).where(*conditions).order_by(PlanFinding.task_id, PlanFinding.id)


def _summary(plan: UpgradePlan, counts: Counter[str], hides_source: bool) -> PlanSummary:
    verdicts = [counts[verdict] for verdict in (BREAKS, UNKNOWN, SAFE, UNAFFECTED)]
    sums = [counts[name] for name in ("objects", "broken", "fixed")]
    totals = PlanTotals(counts["all"], counts[QUEUED] + counts[RUNNING], *verdicts, *sums)
    source, error = plan.source, plan.error and plan.error.removeprefix(ERROR_PREFIX)
    if hides_source:
        source, error = "another team's repository", error and "their repository could not be read"
    groups = sorted({kind.partition(".")[2] for kind in plan.kinds})
    title = plan.title or (f"Upgrade of {groups[0]}" + (" and more" if groups[1:] else "") if groups else "Upgrade")
    return PlanSummary(plan.id, title, source, plan.kinds, error, plan.created_by, plan.created_at, totals)
