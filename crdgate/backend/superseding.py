"""A newer push replaces the unfinished runs of its pull request or side branch. All under the repository's lock.

A delivery may be late, so it only sets them aside. They end once the newer run has asked the forge where the ref is:
that way the real head never reads as replaced.
"""

from collections.abc import Sequence

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from crdgate.backend import statuses
from crdgate.backend.forges.events import BRANCHES, QUEUE_BRANCH
from crdgate.backend.store.models import BRANCH, ERROR, PULL, QUEUED, RUNNING, Head, Run, now

_UNFINISHED = select(Run).filter_by(repository_id=bindparam("id"), ref=bindparam("ref"))
_UNFINISHED = _UNFINISHED.where(Run.state.in_((QUEUED, RUNNING)), Run.kind.in_((PULL, BRANCH)))


def set_aside(session: Session, head: Head) -> None:
    """For a head that has moved to another commit. What is set aside waits for `resolve`, after the head's run."""
    unfinished = _unfinished(session, head)
    replaces = len(unfinished) > 1 and head.run.finished_at is None and _only_the_tip_counts(session, head)
    for run in unfinished:
        is_older = not _same_commit(run.sha, head.sha)
        run.outdated = is_older and (replaces or run.outdated)


def resolve(session: Session, head: Head, tips: dict[str, str | None]) -> None:
    """With what the forge told the head's run. If that leaves the head in doubt, the older runs go ahead after all."""
    tip = tips.get(head.ref)
    is_deleted = tip is None and head.ref in tips and head.ref.startswith(BRANCHES)
    ended = set()
    for run in _unfinished(session, head):
        if run.outdated and (is_deleted or (tip and not _same_commit(run.sha, tip))):
            run.state, run.lease, run.finished_at = ERROR, None, now()
            run.description = f"Not checked: a newer push ({(tip or head.sha)[:10]}) replaced this commit"
            ended.add(run.sha)
        else:
            run.outdated = False
    for sha in sorted(ended):
        statuses.publish(session, head.repository_id, sha)


def _unfinished(session: Session, head: Head) -> Sequence[Run]:
    return session.scalars(_UNFINISHED, {"id": head.repository_id, "ref": head.ref}).all()


def _only_the_tip_counts(session: Session, head: Head) -> bool:
    """Not so for a merge queue, nor where verdicts are baselines: on a destination, or on a branch that has none."""
    if head.run.kind != BRANCH or QUEUE_BRANCH.fullmatch(head.ref):
        return head.run.kind == PULL
    others = select(Head.id).filter_by(repository_id=head.repository_id, open=True).limit(1)
    has_destination = session.scalar(others.where(Head.ref == head.run.destination))
    return bool(has_destination) and not session.scalar(others.join(Head.run).where(Run.destination == head.ref))


def _same_commit(one: str, other: str) -> bool:
    """Some forges send a short id."""
    return one.startswith(other) or other.startswith(one)
