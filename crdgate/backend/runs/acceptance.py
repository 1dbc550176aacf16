"""Makes a commit the baseline although it did not pass."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from crdgate.backend import repositories
from crdgate.backend.context import Backend
from crdgate.backend.db import insert_new
from crdgate.backend.db.models import DEFAULT, FAILURE, SUCCESS, Acceptance, Head, Repository, Run
from crdgate.backend.runs import heads
from crdgate.core.errors import CouldNotRun

SHORTEST_ID = 7


def accept(backend: Backend, repository_name: str, commit: str | None, by: str, reason: str) -> Acceptance:
    """The name is `owner/name` or `forge:owner/name`. Without a commit, it is the default branch's tip."""
    with backend.store.write() as session:
        if (found := repositories.find_by_name(session, repository_name)) is None:
            raise CouldNotRun(f"the service has had no delivery from a repository named {repository_name}")
        repository = heads.lock(session, found.id)
        acceptance = _accept(session, _find_run(session, repository, commit), by, reason)
    backend.queue.wake(1)
    return acceptance


def accept_run(backend: Backend, run: Run, by: str, reason: str) -> None:
    with backend.store.write() as session:
        repository = heads.lock(session, run.repository_id)
        if why_not := why_not_accept(session, run):
            raise CouldNotRun(why_not)
        _accept(session, _find_run(session, repository, run.sha), by, reason)
    backend.queue.wake(1)


def why_not_accept(session: Session, run: Run) -> str | None:
    """Why this run's commit cannot be accepted, or None."""
    if run.kind != DEFAULT or run.state != FAILURE:
        return "Only a commit that failed on the default branch can be accepted."
    if session.scalar(select(Acceptance.id).filter_by(repository_id=run.repository_id, sha=run.sha)):
        return "This commit is accepted already."
    head = heads.find(session, run.repository, run.ref)
    if head and head.run and head.run.state == SUCCESS:
        return "The branch passes by now, so it has a newer baseline."
    return None


def _accept(session: Session, run: Run, by: str, reason: str) -> Acceptance:
    if not by.strip() or not reason.strip():
        raise CouldNotRun("say who accepts the commit, and why: neither may be empty")
    key = {"repository_id": run.repository_id, "sha": run.sha}
    if not insert_new(session, Acceptance, accepted_by=by.strip(), reason=reason.strip(), **key):
        raise CouldNotRun(f"commit {run.sha[:10]} is accepted already")
    # Its verdict requeues the branch's newer commits, and the tip's verdict requeues the pull requests.
    heads.check_again(session, run, "accept")
    for head in session.scalars(select(Head).filter_by(repository_id=run.repository_id, open=True)).all():
        if head.ref == run.ref or head.run.state == FAILURE:
            heads.check_again(session, head.run, "accept")
    return session.scalars(select(Acceptance).filter_by(**key)).one()


def _find_run(session: Session, repository: Repository, commit: str | None) -> Run:
    if commit is None:
        head = heads.find(session, repository, repository.default_ref)
        if head is None:
            raise CouldNotRun(f"the default branch of {repository.name} has not been checked yet")
        return head.run
    if len(commit) < SHORTEST_ID:
        raise CouldNotRun(f"give at least {SHORTEST_ID} characters of the commit's id")
    runs = select(Run).filter_by(repository_id=repository.id, kind=DEFAULT).order_by(Run.id)
    found = {run.sha: run for run in session.scalars(runs.where(Run.sha.startswith(commit.lower(), autoescape=True)))}
    if not found:
        raise CouldNotRun(f"no commit {commit} has been checked on the default branch of {repository.name}")
    if len(found) > 1:
        raise CouldNotRun(f"several commits start with {commit}: give more of the id")
    return found.popitem()[1]
