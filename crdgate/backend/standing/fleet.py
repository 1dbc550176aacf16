"""Splits a report's counts by target, and remembers since when each has failed."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import delete, func, insert, select
from sqlalchemy.orm import Session

from crdgate.backend.outcome import Outcome
from crdgate.backend.store.fleet import TREND_LENGTH, Standing, TargetStanding
from crdgate.backend.store.models import DEFAULT, FAILURE, SUCCESS, Run
from crdgate.findings import Finding, Result
from crdgate.report.summary import headline, keep_start
from crdgate.report.terminal import inert

State = Literal["failing", "unknown", "warning", "passing", "unlisted"]  # worst first
_LONGEST_NAME = 300  # PostgreSQL limits the size of a key


@dataclass
class Counts:
    new_errors: int = 0
    inherited_errors: int = 0
    warnings: int = 0
    checked: int = 0
    objects: int = 0

    @property
    def state(self) -> State:
        if self.new_errors:
            return "failing"
        if not self.checked:
            return "unknown"
        return "warning" if self.inherited_errors or self.warnings else "passing"


def record_fleet(session: Session, run: Run, outcome: Outcome) -> None:
    assert outcome.report
    key = {"repository_id": run.repository_id}
    standing = session.get(Standing, run.repository_id)
    began = run.finished_at if standing else _failing_since(session, run)
    if standing is None:
        session.add(standing := Standing(ref=run.ref, **key))
    standing.run_id, standing.ref = run.id, run.ref
    standing.failing_since = (standing.failing_since or began) if run.state == FAILURE else None

    earlier = select(TargetStanding.name, TargetStanding.failing_since, TargetStanding.trend).filter_by(**key)
    before = {name: (since, trend) for name, since, trend in session.execute(earlier)}
    targets, first_errors = _by_target(outcome.report, outcome.facts.get("targets", ()))
    rows = []
    for name, counts in targets.items():
        since, trend = before.get(name, (None, []))
        # Beside named targets, the rest may be no more than a warning about a file.
        state = "warning" if counts.state == "unknown" and not (name or counts.objects) else counts.state
        rows.append(
            {"name": name, "state": state, "trend": [*trend, state][-TREND_LENGTH:], **key, **asdict(counts)}
            | {"first_error": first_errors.get(name), "failing_since": (since or began) if counts.new_errors else None}
        )
    session.execute(delete(TargetStanding).filter_by(**key))
    if rows:
        session.execute(insert(TargetStanding).execution_options(render_nulls=True), rows)


def _by_target(report: dict[str, Any], declared: list[str]) -> tuple[dict[str, Counts], dict[str, str]]:
    """Empty if no target has a name: then the repository's own counts say it all."""
    targets = defaultdict(Counts, {_stored(name): Counts() for name in declared})
    for use in report.get("schemas", ()):
        targets[_stored(use["target"])].checked += use["count"]
    for each in (*report.get("schemas", ()), *report.get("skipped", ())):
        if each["count"]:
            targets[_stored(each["target"])].objects += each["count"]
    first_errors = {}
    for finding in report.get("findings", ()):
        # What this commit breaks in another member of the cluster carries that member's targets.
        places = [] if finding.get("repository") else [finding, *finding.get("applies_to", ())]
        for name in map(_stored, {place["target"] for place in places} or {None}):
            if finding["severity"] != "error":
                targets[name].warnings += 1
            elif not finding["new"]:
                targets[name].inherited_errors += 1
            else:
                targets[name].new_errors += 1
                if name not in first_errors:
                    first_errors[name] = headline(Result(findings=(Finding.from_json(finding),)))
    return targets if any(targets) else {}, first_errors


def _stored(name: str | None) -> str:
    return keep_start(inert(name), _LONGEST_NAME) if name else ""


def _failing_since(session: Session, run: Run) -> datetime | None:
    """For a repository whose earlier runs were never recorded."""
    own = (Run.repository_id == run.repository_id, Run.kind == DEFAULT, Run.ref == run.ref)
    passed = session.scalar(select(func.max(Run.id)).where(*own, Run.state == SUCCESS)) or 0
    return session.scalar(select(func.min(Run.finished_at)).where(*own, Run.state == FAILURE, Run.id > passed))
