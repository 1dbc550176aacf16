"""A forge keeps one status for a commit, and a commit may have many runs. This derives the one from the many."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from crdgate.backend.forges.events import SHA
from crdgate.backend.settings import REPORT
from crdgate.backend.store.gate import GATE
from crdgate.backend.store.models import BRANCH, DEFAULT, FAILURE, PULL, SUCCESS, Head, Message, Run

PENDING = "pending"
RUNNING_TEXT = "Checking the manifests"
BEST_FIRST = (SUCCESS, PENDING, "error", FAILURE)


def publish(session: Session, repository_id: int, sha: str) -> None:
    """Puts the commit's status in the outbox, if it has changed. Call this under the repository's lock."""
    key = {"repository_id": repository_id, "kind": "status", "subject": sha}
    last = session.scalar(select(Message).filter_by(**key).order_by(Message.id.desc()).limit(1))
    of_commit = select(Run).filter_by(repository_id=repository_id, sha=sha).where(Run.kind != GATE)
    runs = session.scalars(of_commit.order_by(Run.id.desc())).all()
    heads = session.scalars(select(Head).filter_by(repository_id=repository_id, sha=sha, open=True)).all()
    # A commit that nothing points at any more keeps its status, but a pending one must still end.
    run = _deciding(runs, heads) or _speaking_for(last.run if last else runs[0], runs)
    if run.superseded:  # which is all there is to say only if no other run has more
        run = _speaking_for(next((other for other in runs if not other.superseded), run), runs)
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
    on_default = next((run for run in runs if run.kind == DEFAULT), None)
    if on_default and not any(_saw_it_removed(run, on_default) for run in runs):
        return _speaking_for(on_default, runs)
    for kind in (PULL, BRANCH):
        if current := [_speaking_for(head.run, runs) for head in heads if head.run.kind == kind]:
            return max(current, key=lambda run: (BEST_FIRST.index(shown(run)[0]), run.state == FAILURE, run.id))
    return None


def _saw_it_removed(run: Run, on_default: Run) -> bool:
    """A force push can take a commit off the default branch."""
    return run.id > on_default.id and run.destination == on_default.ref and bool(run.base_sha) and not run.landed


def _speaking_for(run: Run, runs: Sequence[Run]) -> Run:
    """While a commit is checked again, its last verdict stands."""
    alike = [other for other in runs if (other.ref, other.destination) == (run.ref, run.destination)]
    alike = [other for other in alike if not other.superseded] or alike
    return next((other for other in alike if other.finished_at or not other.is_recheck), alike[0])
