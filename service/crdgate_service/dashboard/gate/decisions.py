"""The answers that the gate gave, and the overrides."""

from dataclasses import dataclass
from typing import Literal, Self

from sqlalchemy import ColumnElement, Text, cast, func, select, true
from sqlalchemy.orm import InstrumentedAttribute, Session

from crdgate.backend import presync
from crdgate.backend.auth.principals import Principal
from crdgate.backend.auth.tokens import READ_RUNS
from crdgate.backend.db.gate import GateDecision, GateOverride, GateQuestion
from crdgate.backend.db.models import Repository
from crdgate.backend.db.text_search import has_text
from crdgate.backend.presync import ALLOW, BLOCK, UNKNOWN
from crdgate_service.shapes import Paging, RepositoryName, Searched, Time
from crdgate_service.state import backend


class DecisionSearch(Searched):
    decision: Literal["allow", "block", "unknown"] | None = None


@dataclass(frozen=True)
class OverrideNote:
    by: str
    reason: str
    token: str | None
    at: Time

    @classmethod
    def of(cls, made: GateOverride) -> Self:
        return cls(made.overridden_by, made.reason, made.token, made.created_at)


@dataclass(frozen=True)
class DecisionEntry:
    id: int
    run_id: int | None
    application: str
    revisions: list[str]
    repository: RepositoryName | None
    decision: str
    description: str | None
    override: OverrideNote | None
    token: str
    at: Time


@dataclass(frozen=True)
class OverrideEntry:
    id: int
    run_id: int | None
    application: str
    revisions: list[str]
    repository: RepositoryName | None
    override: OverrideNote


@dataclass(frozen=True)
class DecisionList:
    allowed: int
    blocked: int
    unknown: int
    overrides: int
    decisions: list[DecisionEntry]
    paging: Paging


@dataclass(frozen=True)
class OverrideList:
    overrides: list[OverrideEntry]
    paging: Paging


def list_decisions(who: Principal, arguments: DecisionSearch) -> DecisionList:
    """The answers that the gate gave, newest first.

    Each is shown to who reads all of its repositories. `run_id` is null once retention has removed the run.
    """
    row = GateDecision
    with backend().store.read() as session:
        wanted = [
            _readable(session, who, row.span, scan=bool(arguments.q)),
            _matches(session, row, arguments.q, row.token),
        ]
        counted = select(*(func.count().filter(row.decision == each) for each in (ALLOW, BLOCK, UNKNOWN)))
        counts = dict(zip((ALLOW, BLOCK, UNKNOWN), session.execute(counted.where(*wanted)).one(), strict=True))
        overrides = session.scalars(
            select(func.count(GateOverride.id)).where(*_overrides(session, who, arguments))
        ).one()
        paging = Paging.of(counts[arguments.decision] if arguments.decision else sum(counts.values()), arguments.page)
        if arguments.decision:
            wanted.append(row.decision == arguments.decision)
        left = min(paging.size, paging.total - paging.offset)  # so the search ends at the last match
        ids = select(row.id).where(*wanted).order_by(row.id.desc()).offset(paging.offset).limit(left)
        listed = select(row, Repository, GateOverride).select_from(row).where(row.id.in_(ids)).order_by(row.id.desc())
        listed = listed.outerjoin(Repository, Repository.id == row.repository_id)
        listed = listed.outerjoin(GateOverride, GateOverride.id == row.override_id)
        decisions = [_entry(*each) for each in session.execute(listed)]
    return DecisionList(counts[ALLOW], counts[BLOCK], counts[UNKNOWN], overrides, decisions, paging)


def list_overrides(who: Principal, arguments: Searched) -> OverrideList:
    """Who let which sync through the gate, and why, newest first."""
    run_id = select(func.max(GateQuestion.run_id)).where(GateQuestion.digest == GateOverride.digest).scalar_subquery()
    with backend().store.read() as session:
        wanted = _overrides(session, who, arguments)
        paging = Paging.of(session.scalars(select(func.count(GateOverride.id)).where(*wanted)).one(), arguments.page)
        listed = select(GateOverride, Repository, run_id).select_from(GateOverride).outerjoin(Repository).where(*wanted)
        listed = listed.order_by(GateOverride.id.desc()).offset(paging.offset).limit(paging.size)
        entries = [
            OverrideEntry(made.id, run, made.application, made.revisions, _name(repository), OverrideNote.of(made))
            for made, repository, run in session.execute(listed)
        ]
    return OverrideList(entries, paging)


def _overrides(session: Session, who: Principal, arguments: Searched) -> list[ColumnElement[bool]]:
    words = (GateOverride.overridden_by, GateOverride.reason)
    return [_readable(session, who, GateOverride.span), _matches(session, GateOverride, arguments.q, *words)]


def _readable(
    session: Session, who: Principal, span: InstrumentedAttribute[str | None], scan: bool = False
) -> ColumnElement[bool]:
    if who.may_everywhere(READ_RUNS):
        return true()
    spans = session.scalars(select(span).distinct())
    # A search reads every row anyway, and does so far sooner in order than through the index.
    return (span.concat("") if scan else span).in_(
        [each for each in spans if each and presync.may(who, READ_RUNS, each)]
    )


def _matches(
    session: Session, row: type[GateDecision | GateOverride], text: str, *more: InstrumentedAttribute[str]
) -> ColumnElement[bool]:
    return has_text(session, text, row.application, cast(row.revisions, Text), row.span, *more)


def _name(repository: Repository | None) -> RepositoryName | None:
    return RepositoryName.of(repository) if repository else None


def _entry(row: GateDecision, repository: Repository | None, override: GateOverride | None) -> DecisionEntry:
    return DecisionEntry(
        id=row.id,
        run_id=row.run_id,
        application=row.application,
        revisions=row.revisions,
        repository=_name(repository),
        decision=row.decision,
        description=row.description,
        override=OverrideNote.of(override) if override else None,
        token=row.token,
        at=row.created_at,
    )
