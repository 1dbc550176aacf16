"""What the forges sent, and what became of it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from crdgate.backend.auth.principals import Principal
from crdgate.backend.auth.tokens import READ_RUNS
from crdgate.backend.db.models import ReceivedDelivery, Repository, Run
from crdgate.backend.db.refusals import RefusalCount
from crdgate.backend.db.text_search import has_text
from crdgate_service.shapes import Paging, Searched, Time
from crdgate_service.state import backend

MOST_RUNS = 5
ADVICE = {
    "unknown-forge": "The address must end in `/webhooks/NAME`, with a name from `forges` in the settings.",
    "too-large": "The body was larger than `limits.webhook_bytes`, or named more than 1,000 branches.",
    "bad-signature": "The webhook's secret must be this forge's `webhook_secret`.",
    "unreadable": "The signature was right, but not the body. Check the forge's `type`, and that it sends JSON.",
}


class WebhookSearch(Searched):
    outcome: Literal["accepted", "ignored"] | None = None
    forge: str = ""


@dataclass(frozen=True)
class StartedRun:
    id: int
    ref: str
    sha: str
    state: str
    superseded: bool


@dataclass(frozen=True)
class WebhookDelivery:
    id: int
    forge: str
    event: str
    repository_name: str | None
    repository_id: int | None
    at: Time
    ignored: str | None
    runs: list[StartedRun]
    more_runs: int


@dataclass(frozen=True)
class RefusedWebhooks:
    forge: str | None
    reason: str
    advice: str
    at_least: int
    first_at: Time
    last_at: Time


@dataclass(frozen=True)
class WebhookList:
    accepted: int
    ignored: int
    forges: list[str]
    refused: list[RefusedWebhooks] | None
    deliveries: list[WebhookDelivery]
    paging: Paging


def list_webhooks(who: Principal, arguments: WebhookSearch) -> WebhookList:
    """The webhooks that were received, newest first, and what became of each.

    Refused ones, and those of no known repository, are for who reads every repository.
    """
    row, is_ignored = ReceivedDelivery, ReceivedDelivery.ignored.is_not(None)
    with backend().store.read() as session:
        reached = who.reaches(session, READ_RUNS, row.repository_id)
        wanted = [reached, row.forge == arguments.forge] if arguments.forge else [reached]
        if arguments.q:
            texts = (row.repository_name, row.event, row.ignored)
            wanted.append(has_text(session, arguments.q, *texts))
        counted = select(func.count(), func.count(row.ignored), func.max(row.id))
        total, ignored, last = session.execute(counted.where(*wanted)).one()
        wanted.append(row.id <= (last or 0))  # spares a second search of the rows after it
        if arguments.outcome:
            wanted.append(is_ignored if arguments.outcome == "ignored" else ~is_ignored)
        counts = {None: total, "ignored": ignored, "accepted": total - ignored}
        paging = Paging.of(counts[arguments.outcome], arguments.page)
        newest = (
            select(row)
            .where(*wanted)
            .order_by(row.id.desc())
            .offset(paging.offset)
            .limit(min(paging.size, paging.total - paging.offset))
        )
        deliveries = _with_runs(session, list(session.scalars(newest)))
        if who.may_everywhere(READ_RUNS):
            forges, refused = list(backend().forges), _refused(session)
        else:
            own = select(Repository.forge).where(who.reaches(session, READ_RUNS, Repository.id)).distinct()
            forges, refused = list(session.scalars(own)), None
    return WebhookList(total - ignored, ignored, sorted(forges), refused, deliveries, paging)


def _with_runs(session: Session, rows: list[ReceivedDelivery]) -> list[WebhookDelivery]:
    started = defaultdict(list)
    theirs = Run.delivery_id.in_([row.id for row in rows])
    for delivery_id, run_id, ref, sha, state, superseded in session.execute(
        select(Run.delivery_id, Run.id, Run.ref, Run.sha, Run.state, Run.superseded).where(theirs).order_by(Run.id)
    ):
        started[delivery_id].append(StartedRun(run_id, ref, sha, state, superseded))
    return [
        WebhookDelivery(
            id=row.id,
            forge=row.forge,
            event=row.event,
            repository_name=row.repository_name,
            repository_id=row.repository_id,
            at=row.received_at,
            ignored=row.ignored,
            runs=started[row.id][:MOST_RUNS],
            more_runs=len(started[row.id][MOST_RUNS:]),
        )
        for row in rows
    ]


def _refused(session: Session) -> list[RefusedWebhooks]:
    return [
        RefusedWebhooks(row.forge or None, row.reason, ADVICE[row.reason], row.times, row.first_at, row.last_at)
        for row in session.scalars(select(RefusalCount).order_by(RefusalCount.last_at.desc()))
    ]
