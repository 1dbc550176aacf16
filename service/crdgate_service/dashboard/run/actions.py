"""What can be done with a run."""

from dataclasses import dataclass

from pydantic import Field

from crdgate.backend.auth.principals import Principal
from crdgate.backend.db import models
from crdgate.backend.db.gate import GATE
from crdgate.backend.runs import acceptance, heads
from crdgate.core.errors import CouldNotRun
from crdgate_service.addresses import href
from crdgate_service.dashboard.run import access
from crdgate_service.routing import Done
from crdgate_service.shapes import Arguments
from crdgate_service.state import backend


class AcceptanceReason(Arguments):
    reason: str = Field(min_length=1, max_length=1000)
    """Why the commit's findings should stop failing later commits."""


@dataclass(frozen=True)
class NextRun:
    run: int


def rerun(who: Principal, run_id: int) -> Done[NextRun]:
    """Checks the run's commit again.

    If a run of it is waiting or under way, that one is the answer.
    """
    run = access.writable(who, run_id)
    if run.kind == GATE:
        raise CouldNotRun("A gate run answers one sync. Sync the Application again.")
    with backend().store.write() as session:
        repository = heads.lock(session, run.repository_id)
        newest = heads.newest_run(session, repository, run.ref, run.sha, destination=run.destination)
        if newest and newest.finished_at:
            heads.check_again(session, newest, "rerun")
    backend().queue.wake(1)
    return _leads_on(run, f"run {run.id}", "The commit is being checked again.")


def accept_run(who: Principal, arguments: AcceptanceReason, run_id: int) -> Done[NextRun]:
    """Makes a commit that failed on the default branch the baseline, and checks it again."""
    run = access.writable(who, run_id)
    acceptance.accept_run(backend(), run, who.name, arguments.reason)
    return _leads_on(run, arguments.reason, "The commit is accepted as the baseline, and is being checked again.")


def _leads_on(run: models.Run, detail: str, message: str) -> Done[NextRun]:
    with backend().store.read() as session:
        newest = (heads.newest_run(session, run.repository, run.ref, run.sha, destination=run.destination) or run).id
    subject, then = f"{run.repository.name} {run.sha[:10]}", href("run.get_run", run_id=newest)
    return Done(NextRun(newest), subject, detail, run.repository_id, message, then)
