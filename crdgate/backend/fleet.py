"""The fleet's status: what the dashboard keeps of the newest check of each default branch."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import date, datetime
from typing import Any, Literal

from sqlalchemy import Select, delete, func, insert, select
from sqlalchemy.orm import Session

from crdgate.backend.context import Backend
from crdgate.backend.db.fleet import (
    TREND_LENGTH,
    CrdTarget,
    OutdatedUse,
    PolicyCheck,
    RuleCount,
    RuleDetail,
    StoredExemption,
    StoredImplicitExemption,
    StoredRepositoryStatus,
    StoredTargetStatus,
    TargetCrd,
)
from crdgate.backend.db.models import (
    DEFAULT,
    FAILURE,
    PUSHED,
    QUEUED,
    RUNNING,
    SUCCESS,
    Base,
    Head,
    Repository,
    Run,
    StoredReport,
)
from crdgate.backend.forges.events import BRANCHES
from crdgate.backend.jobs.outcome import Outcome
from crdgate.backend.runs import heads
from crdgate.backend.settings import REPORT
from crdgate.core.cache import cache_key
from crdgate.core.findings import Finding, Result
from crdgate.report.escaping import inert
from crdgate.report.summary import headline, keep_start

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
    status = session.get(StoredRepositoryStatus, run.repository_id)
    began = run.finished_at if status else _failing_since(session, run)
    if status is None:
        session.add(status := StoredRepositoryStatus(ref=run.ref, **key))
    status.run_id, status.ref = run.id, run.ref
    status.failing_since = (status.failing_since or began) if run.state == FAILURE else None

    earlier = select(StoredTargetStatus.name, StoredTargetStatus.failing_since, StoredTargetStatus.trend).filter_by(
        **key
    )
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
    session.execute(delete(StoredTargetStatus).filter_by(**key))
    if rows:
        session.execute(insert(StoredTargetStatus).execution_options(render_nulls=True), rows)


def _by_target(report: dict[str, Any], declared: list[str]) -> tuple[dict[str, Counts], dict[str, str]]:
    """Empty if no target has a name: then the repository's own counts say it all."""
    targets = defaultdict(Counts, {_stored(name): Counts() for name in declared})
    for use in report.get("schemas", ()):
        targets[_stored(use["target"])].checked += use["count"]
    for group in (*report.get("schemas", ()), *report.get("skipped", ())):
        if group["count"]:
            targets[_stored(group["target"])].objects += group["count"]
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


def record_inventory(session: Session, run: Run, outcome: Outcome) -> None:
    if (targets := outcome.facts.get("inventory")) is None:
        return
    fresh = {target["fingerprint"]: target for target in targets}
    stale = []
    for kept in session.scalars(select(CrdTarget).filter_by(repository_id=run.repository_id)).all():
        if fresh.pop(kept.fingerprint, None):
            kept.sha = run.sha
        else:
            stale.append(kept.id)
    if stale:
        session.execute(delete(CrdTarget).where(CrdTarget.id.in_(stale)))
    for fingerprint, facts in fresh.items():
        target = CrdTarget(repository_id=run.repository_id, name=facts["name"], sha=run.sha, fingerprint=fingerprint)
        session.add(target)
        session.flush()
        for table, rows in ((TargetCrd, facts["crds"]), (OutdatedUse, facts["outdated"])):
            if rows:
                session.execute(insert(table), [row | {"target_id": target.id} for row in rows])


HELD_BACK = ("severity", "date", "binding", "lowered", "off")  # the states of a hit that enforcing makes an error
_LONGEST_ID = 500  # PostgreSQL cannot index much more, and Kubernetes allows no such name


def record_policies(session: Session, run: Run, outcome: Outcome) -> None:
    if (facts := outcome.facts.get("policies")) is None:
        return
    _record_rules(session, run, {rule: found for rule, found in facts["rules"].items() if len(rule) <= _LONGEST_ID})
    waivers = facts["waivers"]
    if run.mode == REPORT:
        failing = sum(found.get("new", {}).get("error", 0) for found in facts["rules"].values())
        waivers = [{"how": "report", "subject": "", "findings": failing}, *waivers]
    digest, check = _digest(facts["exemptions"], waivers), session.get(PolicyCheck, run.repository_id)
    if check is None or check.digest != digest:
        dated = [
            exemption | {"expires": exemption["expires"] and date.fromisoformat(exemption["expires"])}
            for exemption in facts["exemptions"]
        ]
        for model, rows in ((StoredExemption, dated), (StoredImplicitExemption, waivers)):
            session.execute(delete(model).where(model.repository_id == run.repository_id))
            _insert(session, model, run, [row | {"position": index} for index, row in enumerate(rows)])
    session.merge(PolicyCheck(repository_id=run.repository_id, run_id=run.id, sha=run.sha, digest=digest))


def _record_rules(session: Session, run: Run, rules: dict[str, dict[str, Any]]) -> None:
    known = select(RuleCount.rule, RuleCount.digest).where(RuleCount.repository_id == run.repository_id)
    before = {row.rule: row.digest for row in session.execute(known)}
    digests = {rule: _digest(found, run.mode) for rule, found in rules.items()}
    if stale := [rule for rule, digest in before.items() if digests.get(rule) != digest]:
        for model in (RuleCount, RuleDetail):
            session.execute(delete(model).where(model.repository_id == run.repository_id, model.rule.in_(stale)))
    fresh = {rule: found for rule, found in rules.items() if before.get(rule) != digests[rule]}
    counts = [_counts(found, run) | {"rule": rule, "digest": digests[rule]} for rule, found in fresh.items()]
    details = [
        {"rule": rule, "explanation": found.get("rule", {}), "hits": found.get("hits", [])}
        for rule, found in fresh.items()
    ]
    _insert(session, RuleCount, run, counts)
    _insert(session, RuleDetail, run, details)


def _counts(found: dict[str, Any], run: Run) -> dict[str, Any]:
    states, new = Counter(found.get("states", {})), Counter(found.get("new", {}))
    held = (*HELD_BACK, "error") if run.mode == REPORT else HELD_BACK
    return {
        **{name: found.get(name, "") for name in ("variant", "origin")},
        **{name: found.get("rule", {}).get(name, "") for name in ("severity", "summary")},
        "errors": states["error"],
        "inherited": states["error"] - new["error"],
        "warnings": states.total() - states["error"] - states["exempted"] - states["off"],
        "exempted": states["exempted"],
        "off": states["off"],
        "would_fail": sum(states[state] for state in held),
        "would_fail_new": sum(new[state] for state in held),
        "kept": len(found.get("hits", ())),
        "reasons": " ".join("report" if state == "error" else state for state in held if states[state]),
    }


def _insert(session: Session, model: type[Base], run: Run, rows: list[dict[str, Any]]) -> None:
    if rows:
        session.connection().execute(insert(model), [row | {"repository_id": run.repository_id} for row in rows])


def _digest(*values: Any) -> str:
    return cache_key(json.dumps(values, sort_keys=True))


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


BACKFILL = "dashboard"
MOST_BACKFILLS = 3  # so that after an upgrade a push never waits behind the whole fleet


def queue_backfill(backend: Backend) -> None:
    forges = backend.settings.forges
    with backend.store.read() as session:
        found = session.execute(_unrecorded().order_by(Repository.id))
        stale = [repository_id for repository_id, forge, name in found if forge in forges and forges[forge].lists(name)]
        if not stale:
            return
        under_way = select(func.count(Run.id)).where(Run.state.in_((QUEUED, RUNNING)), Run.cause == BACKFILL)
        chosen = stale[: max(MOST_BACKFILLS - session.scalars(under_way).one(), 0)]
    for repository_id in chosen:
        with backend.store.write() as session:
            repository = heads.lock(session, repository_id)
            is_still_stale = session.execute(_unrecorded().where(Repository.id == repository_id)).first()
            if is_still_stale and (head := heads.find(session, repository, repository.default_ref)):
                heads.check_again(session, head.run, BACKFILL)
    backend.queue.wake(len(chosen))


def _unrecorded() -> Select[int, str, str]:
    # A check for this cause that recorded nothing is not repeated until the branch moves.
    is_untried = (Run.cause != BACKFILL) | (Run.created_at < Head.moved_at)
    reported = select(StoredReport.run_id).join(Run).where(Run.id == Head.run_id, Run.kind == DEFAULT, is_untried)
    return (
        select(Repository.id, Repository.forge, Repository.name)
        .join(Head, (Head.repository_id == Repository.id) & (Head.ref == BRANCHES + Repository.default_branch))
        .outerjoin(StoredRepositoryStatus, StoredRepositoryStatus.repository_id == Repository.id)
        .where(
            Head.open,
            StoredRepositoryStatus.run_id.is_distinct_from(Head.run_id),
            reported.scalar_subquery().is_not(None),
        )
    )
