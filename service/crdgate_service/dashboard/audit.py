"""The audit log."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from crdgate.backend.auth import tokens
from crdgate.backend.auth.principals import Principal
from crdgate.backend.db import has_text
from crdgate.backend.db.access import AuditEntry
from crdgate.backend.db.models import Repository
from crdgate_service.request import backend
from crdgate_service.routing import Section
from crdgate_service.shapes import Paging, RepositoryName, Searched, Time

section = Section("audit")


class AuditFilter(Searched):
    action: str = Field("", max_length=100)
    outcome: Literal["", "done", "refused"] = ""


@dataclass(frozen=True)
class AuditRecord:
    id: int
    at: Time
    actor: str
    via: str
    action: str
    subject: str
    detail: str
    repository: RepositoryName | None
    refused: bool


@dataclass(frozen=True)
class AuditLog:
    entries: list[AuditRecord]
    paging: Paging
    actions: list[str]
    whole_service: bool


@section.view("/audit", tokens.READ_AUDIT, "audit.html")
def audit_log(who: Principal, arguments: AuditFilter) -> AuditLog:
    """Who did what, newest first.

    It holds the entries of your repositories, and your own. The rest need the scope in every repository.
    """
    with backend().store.read() as session:
        visible = who.reaches(session, tokens.READ_AUDIT, AuditEntry.repository_id) | (AuditEntry.actor_id == who.id)
        wanted = [visible, *_conditions(session, arguments)]
        total = session.scalars(select(func.count()).select_from(AuditEntry).where(*wanted)).one()
        paging = Paging.of(total, arguments.page)
        rows = select(AuditEntry, Repository).outerjoin(Repository).where(*wanted).order_by(AuditEntry.id.desc())
        entries = [_record(*row) for row in session.execute(paging.limit(rows))]
        actions = sorted(session.scalars(select(AuditEntry.action).where(visible).distinct()))
    return AuditLog(entries, paging, actions, who.may_everywhere(tokens.READ_AUDIT))


def _conditions(session: Session, arguments: AuditFilter) -> list[ColumnElement[bool]]:
    found: list[ColumnElement[bool]] = []
    if text := arguments.q:
        named = select(Repository.id).where(has_text(session, text, Repository.name)).correlate(None)
        columns = (AuditEntry.actor, AuditEntry.action, AuditEntry.subject, AuditEntry.detail)
        found.append(AuditEntry.repository_id.in_(named) | has_text(session, text, *columns))
    if arguments.action:
        found.append(AuditEntry.action == arguments.action)
    if arguments.outcome:
        found.append(AuditEntry.refused == (arguments.outcome == "refused"))
    return found


def _record(entry: AuditEntry, repository: Repository | None) -> AuditRecord:
    name = RepositoryName.of(repository) if repository else None
    return AuditRecord(
        entry.id, entry.at, entry.actor, entry.via, entry.action, entry.subject, entry.detail, name, entry.refused
    )
