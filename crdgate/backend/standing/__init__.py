"""Where each repository stands now: what the dashboard keeps of the newest check of its default branch."""

from collections.abc import Callable

from sqlalchemy.orm import Session

from crdgate.backend import heads
from crdgate.backend.outcome import Outcome
from crdgate.backend.standing.fleet import record_fleet
from crdgate.backend.standing.inventory import record_inventory
from crdgate.backend.standing.policies import record_policies
from crdgate.backend.store.models import DEFAULT, PUSHED, Run

# Each replaces its own rows for the run's repository.
RECORDERS: tuple[Callable[[Session, Run, Outcome], None], ...] = (
    record_fleet,
    record_policies,
    record_inventory,
)


def record(session: Session, run: Run, outcome: Outcome) -> None:
    """Call this under the repository's lock. An old commit that is checked again says nothing about the present."""
    head = heads.find(session, run.repository, run.repository.default_ref or run.ref)
    is_current = head and head.ref == run.ref and (head.sha == run.sha or run.cause == PUSHED)
    if run.kind == DEFAULT and outcome.report and is_current:
        for recorder in RECORDERS:
            recorder(session, run, outcome)
