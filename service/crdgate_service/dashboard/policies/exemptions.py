"""Who is exempt from what, and until when."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal, TypeVar, cast

from sqlalchemy import ColumnElement, Result, and_, func, or_, select, true
from sqlalchemy.orm import Session

from crdgate.backend.auth.principals import Principal
from crdgate.backend.auth.tokens import READ_RUNS
from crdgate.backend.db import has_text
from crdgate.backend.db.fleet import PolicyCheck, StoredExemption, StoredImplicitExemption
from crdgate.backend.db.models import Repository, now
from crdgate.config import SETTINGS_FILE
from crdgate_service.dashboard.freshness import count_stale
from crdgate_service.forge_links import file_url
from crdgate_service.request import backend
from crdgate_service.shapes import PageNumber, Paging, RepositoryName, Searched

How = Literal["lowered", "off", "ignored", "report"]
SOON = timedelta(days=30)
_COVERS = ("kind", "namespace", "name", "target", "field")
_Stored = TypeVar("_Stored", StoredExemption, StoredImplicitExemption)


class ExemptionQuery(Searched):
    show: Literal["", "expired", "soon", "later", "endless", "unused"] = ""
    """`soon` is within 30 days; `endless` has no date."""
    waivers_page: PageNumber = 1


@dataclass(frozen=True)
class ExemptionEntry:
    repository: RepositoryName
    rule: str
    covers: dict[str, str]
    reason: str
    expires: date | None
    days_left: int | None  # 0 on its last day
    matches: int
    excuses: int  # none, once it has expired
    line: int | None
    url: str | None


@dataclass(frozen=True)
class ImplicitExemption:
    """A setting that acts as an exemption without an expiry date."""

    repository: RepositoryName
    how: How
    subject: str
    findings: int | None  # ignored files are not read
    url: str | None


@dataclass(frozen=True)
class ExemptionList:
    counts: dict[str, int]
    exemptions: list[ExemptionEntry]
    paging: Paging
    waivers: list[ImplicitExemption]
    waivers_paging: Paging
    stale_repositories: int  # see `count_stale`


def list_exemptions(who: Principal, arguments: ExemptionQuery) -> ExemptionList:
    """List the exemptions on default branches by expiry, and the settings that act as exemptions without an end."""
    today, expires = now().date(), StoredExemption.expires
    groups: dict[str, ColumnElement[bool]] = {
        "all": true(),
        "expired": expires < today,
        "soon": expires.between(today, today + SOON),
        "later": expires > today + SOON,
        "endless": expires.is_(None),
        "unused": and_(StoredExemption.matches == 0, or_(expires.is_(None), expires >= today)),
    }
    with backend().store.read() as session:
        reach = who.reaches(session, READ_RUNS, Repository.id)
        texts = (getattr(StoredExemption, name) for name in ("rule", "reason", *_COVERS))
        wanted = and_(reach, has_text(session, arguments.q, Repository.name, *texts))
        counting = select(*(func.count().filter(group) for group in groups.values())).select_from(StoredExemption)
        counts = dict(zip(groups, session.execute(counting.join(Repository).where(wanted)).one(), strict=True))
        paging = Paging.of(counts[arguments.show or "all"], arguments.page)
        entries = exemptions_where(session, and_(wanted, groups[arguments.show or "all"]), paging)
        mentioned = has_text(session, arguments.q, Repository.name, StoredImplicitExemption.subject)
        waivers = _implicit_exemptions(session, and_(reach, mentioned), arguments.waivers_page)
        return ExemptionList(counts, entries, paging, *waivers, count_stale(session, who))


def exemptions_where(session: Session, wanted: ColumnElement[bool], paging: Paging) -> list[ExemptionEntry]:
    rows = _page(session, StoredExemption, wanted, StoredExemption.expires.asc(), paging)
    return [_entry(row, RepositoryName.of(repository), sha) for row, repository, sha in rows]


def _entry(row: StoredExemption, repository: RepositoryName, sha: str) -> ExemptionEntry:
    days_left = (row.expires - now().date()).days if row.expires else None
    return ExemptionEntry(
        repository=repository,
        rule=row.rule,
        covers={name: value for name in _COVERS if (value := getattr(row, name)) is not None},
        reason=row.reason,
        expires=row.expires,
        days_left=days_left,
        matches=row.matches,
        excuses=row.matches if days_left is None or days_left >= 0 else 0,
        line=row.line,
        url=file_url(repository, sha, SETTINGS_FILE, row.line),
    )


def _implicit_exemptions(
    session: Session, wanted: ColumnElement[bool], page: int
) -> tuple[list[ImplicitExemption], Paging]:
    counting = select(func.count()).select_from(StoredImplicitExemption).join(Repository).where(wanted)
    paging = Paging.of(session.execute(counting).scalar_one(), page)
    rows = _page(session, StoredImplicitExemption, wanted, StoredImplicitExemption.findings.desc(), paging)
    waivers = []
    for row, repository, sha in rows:
        name = RepositoryName.of(repository)
        url = None if row.how == "report" else file_url(name, sha, SETTINGS_FILE)
        waivers.append(ImplicitExemption(name, cast(How, row.how), row.subject, row.findings, url))
    return waivers, paging


def _page(
    session: Session, table: type[_Stored], wanted: ColumnElement[bool], order: ColumnElement[Any], paging: Paging
) -> Result[_Stored, Repository, str]:
    rows = select(table, Repository, PolicyCheck.sha).join(Repository, Repository.id == table.repository_id)
    rows = rows.join(PolicyCheck).where(wanted).order_by(order.nulls_last(), Repository.name, Repository.id)
    return session.execute(paging.limit(rows.order_by(table.position)))
