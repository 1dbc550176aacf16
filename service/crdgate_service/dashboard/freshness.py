"""The inventory, the policies and the exemptions come from each repository's last verdict, which may be old."""

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from crdgate.backend.auth.principals import Principal
from crdgate.backend.auth.tokens import READ_RUNS
from crdgate.backend.db.fleet import StoredRepositoryStatus
from crdgate.backend.db.models import ERROR, Head, Repository, Run
from crdgate.backend.forges.events import BRANCHES
from crdgate_service.request import backend


def count_stale(session: Session, who: Principal, *conditions: ColumnElement[bool]) -> int:
    """Counts the repositories that have no verdict yet, whose newest check ended in error, or that are unlisted."""
    rows = session.connection().execute(
        select(Repository.forge, Repository.name, StoredRepositoryStatus.ref, Run.state)
        .outerjoin(StoredRepositoryStatus, StoredRepositoryStatus.repository_id == Repository.id)
        .outerjoin(Head, (Head.repository_id == Repository.id) & (Head.ref == BRANCHES + Repository.default_branch))
        .outerjoin(Run, Run.id == Head.run_id)
        .where(who.reaches(session, READ_RUNS, Repository.id), *conditions)
    )
    return sum(
        not (recorded and state != ERROR and backend().lists(forge, name)) for forge, name, recorded, state in rows
    )
