"""The list of plans, with what its form offers."""

from dataclasses import dataclass

from sqlalchemy import exists, func, select

from crdgate.backend.auth.principals import Principal
from crdgate.backend.auth.tokens import READ_SNAPSHOTS, WRITE_PLANS
from crdgate.backend.db.models import StoredSnapshot
from crdgate.backend.db.plans import PlanTask, UpgradePlan
from crdgate_service.dashboard.plans.common import PlanSummary, readable, summaries
from crdgate_service.shapes import Paged, Paging
from crdgate_service.state import backend

PLANS_A_PAGE = 20


@dataclass(frozen=True)
class PlanList:
    plans: list[PlanSummary]
    paging: Paging
    may_create: bool
    snapshots: list[str]


def plan_list(who: Principal, arguments: Paged) -> PlanList:
    """The upgrade plans that touch a repository of yours, newest first."""
    with backend().store.read() as session:
        mine = readable(session, who)
        touches = exists().where(PlanTask.plan_id == UpgradePlan.id, mine)
        total = session.scalars(select(func.count(UpgradePlan.id)).where(touches)).one()
        paging = Paging.of(total, arguments.page, PLANS_A_PAGE)
        newest = select(UpgradePlan).where(touches).order_by(UpgradePlan.id.desc())
        plans = session.scalars(newest.offset(paging.offset).limit(paging.size)).all()
        names = select(StoredSnapshot.name).order_by(StoredSnapshot.name)
        snapshots = list(session.scalars(names)) if who.has(WRITE_PLANS) and who.has(READ_SNAPSHOTS) else []
        return PlanList(summaries(session, who, plans, mine), paging, who.has(WRITE_PLANS), snapshots)
