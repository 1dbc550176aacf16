"""Checks a default branch again if what is recorded of it is missing, or another run's."""

from sqlalchemy import Select, func, select

from crdgate.backend import heads
from crdgate.backend.context import Backend
from crdgate.backend.forges.events import BRANCHES
from crdgate.backend.store.fleet import Standing
from crdgate.backend.store.models import DEFAULT, QUEUED, RUNNING, Head, Report, Repository, Run

CAUSE = "dashboard"
MOST_AT_ONCE = 3  # so that after an upgrade a push never waits behind the whole fleet


def queue_stale(backend: Backend) -> None:
    forges = backend.settings.forges
    with backend.store.read() as session:
        found = session.execute(_stale().order_by(Repository.id))
        stale = [each for each, forge, name in found if forge in forges and forges[forge].lists(name)]
        if not stale:
            return
        under_way = select(func.count(Run.id)).where(Run.state.in_((QUEUED, RUNNING)), Run.cause == CAUSE)
        chosen = stale[: max(MOST_AT_ONCE - session.scalars(under_way).one(), 0)]
    for repository_id in chosen:
        with backend.store.write() as session:
            repository = heads.lock(session, repository_id)
            is_still_stale = session.execute(_stale().where(Repository.id == repository_id)).first()
            if is_still_stale and (head := heads.find(session, repository, repository.default_ref)):
                heads.check_again(session, head.run, CAUSE)
    backend.queue.wake(len(chosen))


def _stale() -> Select[int, str, str]:
    # A check for this cause that recorded nothing is not repeated until the branch moves.
    is_untried = (Run.cause != CAUSE) | (Run.created_at < Head.moved_at)
    reported = select(Report.run_id).join(Run).where(Run.id == Head.run_id, Run.kind == DEFAULT, is_untried)
    return (
        select(Repository.id, Repository.forge, Repository.name)
        .join(Head, (Head.repository_id == Repository.id) & (Head.ref == BRANCHES + Repository.default_branch))
        .outerjoin(Standing, Standing.repository_id == Repository.id)
        .where(Head.open, Standing.run_id.is_distinct_from(Head.run_id), reported.scalar_subquery().is_not(None))
    )
