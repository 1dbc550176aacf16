"""Derives a commit's one status on the forge from all the runs of that commit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session, lazyload

from crdgate.backend.db.gate import GATE
from crdgate.backend.db.models import BRANCH, DEFAULT, FAILURE, PULL, SUCCESS, Head, Message, Run
from crdgate.backend.forges.events import SHA
from crdgate.backend.settings import REPORT

PENDING = "pending"
RUNNING_TEXT = "Checking the manifests"
BEST_FIRST = (SUCCESS, PENDING, "error", FAILURE)
_DEFERRED = "deferred statuses"
_ID, _SHA = bindparam("id", type_=Run.repository_id.type), bindparam("sha", type_=Run.sha.type)
_LAST = select(Message).filter_by(repository_id=_ID, kind="status", subject=_SHA).order_by(Message.id.desc()).limit(1)
_LAST = _LAST.options(lazyload("*"))
_RUNS = select(Run).filter_by(repository_id=_ID, sha=_SHA).where(Run.kind != GATE).order_by(Run.id.desc())
_HEADS = select(Head).filter_by(repository_id=_ID, sha=_SHA, open=True)


@contextmanager
def published_once(session: Session) -> Iterator[None]:
    """Defers `publish` to the end of the block, so that each commit's status is derived only once."""
    commits: dict[tuple[int, str], None] = session.info.setdefault(_DEFERRED, {})
    try:
        yield
    finally:
        del session.info[_DEFERRED]
    for repository_id, sha in commits:
        publish(session, repository_id, sha)


def publish(session: Session, repository_id: int, sha: str) -> None:
    """Puts the commit's status in the outbox, if it has changed. Call this under the repository's lock."""
    if _DEFERRED in session.info:
        session.info[_DEFERRED][repository_id, sha] = None
        return
    key = {"repository_id": repository_id, "kind": "status", "subject": sha}
    commit = {"id": repository_id, "sha": sha}
    last, runs = session.scalar(_LAST, commit), session.scalars(_RUNS, commit).all()
    heads = session.scalars(_HEADS, commit).all()
    # A commit that nothing points at any more keeps its status, but a pending one must still end.
    run = _deciding(runs, heads) or _last_verdict(last.run if last else runs[0], runs)
    if run.superseded:  # prefer any run of this commit that was not
        run = _last_verdict(next((other for other in runs if not other.superseded), run), runs)
    state, description = shown(run)
    if not SHA.fullmatch(sha) and (state != "error" or run.superseded):
        return  # a short id may fit several commits. Its run learns the full one, whose own run gives the verdict
    body = {"state": state, "description": description} | ({"superseded": True} if run.superseded else {})
    if last is None or last.body != body or (last.run_id != run.id and state != PENDING):
        session.add(Message(run_id=run.id, body=body, **key))


def shown(run: Run) -> tuple[str, str]:
    """A run's state and description, as a status."""
    if run.finished_at is None:
        return PENDING, RUNNING_TEXT
    if run.state == FAILURE and run.mode == REPORT:
        return SUCCESS, f"Report only, would fail: {run.description}"
    return run.state, run.description


def _deciding(runs: Sequence[Run], heads: Sequence[Head]) -> Run | None:
    """The run that sets the status: the default branch's, else the worst of open pull requests, else of branches."""
    on_default = next((run for run in runs if run.kind == DEFAULT), None)
    if on_default and not any(_saw_it_removed(run, on_default) for run in runs):
        return _last_verdict(on_default, runs)
    for kind in (PULL, BRANCH):
        if current := [_last_verdict(head.run, runs) for head in heads if head.run.kind == kind]:
            return max(current, key=lambda run: (BEST_FIRST.index(shown(run)[0]), run.state == FAILURE, run.id))
    return None


def _saw_it_removed(run: Run, on_default: Run) -> bool:
    """Whether `run` shows that a force push took the commit off the default branch."""
    return run.id > on_default.id and run.destination == on_default.ref and bool(run.base_sha) and not run.landed


def _last_verdict(run: Run, runs: Sequence[Run]) -> Run:
    """The run to show for this ref and destination. While a commit is rechecked, its last verdict stands."""
    alike = [other for other in runs if (other.ref, other.destination) == (run.ref, run.destination)]
    alike = [other for other in alike if not other.superseded] or alike
    return next((other for other in alike if other.finished_at or not other.is_recheck), alike[0])
