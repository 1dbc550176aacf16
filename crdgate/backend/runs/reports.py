"""Stores a run's JSON report, and loads it whole or a page of findings at a time."""

import re
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, insert, select
from sqlalchemy.orm import Session

from crdgate.backend.db.models import StoredFinding, StoredReport
from crdgate.backend.jobs.outcome import Outcome

SEARCHED = ("rule", "file", "kind", "namespace", "name", "field", "message")
_IN_COLUMNS = ("new", "severity", *SEARCHED)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_PARTS = select(StoredFinding.rest, *(getattr(StoredFinding, name) for name in _IN_COLUMNS))


def save(session: Session, run_id: int, outcome: Outcome) -> None:
    assert outcome.report
    body, connection = dict(outcome.report), session.connection()
    findings = body.pop("findings", ())
    extras = {"timings": outcome.timings, "patch": outcome.patch, "unfixed": list(outcome.unfixed)}
    connection.execute(insert(StoredReport), {"run_id": run_id, "body": body, **extras})
    if findings:
        ranked = sorted(enumerate(findings), key=lambda pair: _urgency(pair[1]))
        rows = [_row(finding, run_id=run_id, rank=rank, position=place) for rank, (place, finding) in enumerate(ranked)]
        connection.execute(insert(StoredFinding), rows)


def load(session: Session, run_id: int) -> dict[str, Any] | None:
    """The whole report, as the engine wrote it. None if the run has none."""
    body = session.scalar(select(StoredReport.body).filter_by(run_id=run_id))
    if body is None:
        return None
    rows = session.execute(_PARTS.filter_by(run_id=run_id).order_by(StoredFinding.position))
    return {**body, "findings": _findings(rows)}


def most_urgent(
    session: Session, run_id: int, *conditions: ColumnElement[bool], limit: int, offset: int = 0
) -> list[dict[str, Any]]:
    """A page of findings: new errors, new warnings, then the inherited ones; within each, lost protections first."""
    chosen = _PARTS.filter_by(run_id=run_id).where(*conditions).order_by(StoredFinding.rank)
    return _findings(session.execute(chosen.limit(limit).offset(offset)))


def _urgency(finding: dict[str, Any]) -> tuple[bool, ...]:
    return not finding["new"], finding["severity"] != "error", not finding.get("consequence")


def _row(finding: dict[str, Any], **key: int) -> dict[str, Any]:
    columns = {name: finding.get(name) for name in _IN_COLUMNS}
    rest = {
        name: value
        for name, value in finding.items()
        if name not in columns or (type(value) is str and _UNSTORABLE.search(value))
    }
    targets = {place["target"] for place in (finding, *finding.get("applies_to", ())) if place.get("target")}
    return {**key, **columns, "targets": "\n".join(["", *sorted(targets), ""]), "rest": rest}


def _findings(rows: Iterable[Any]) -> list[dict[str, Any]]:
    return [dict(zip(_IN_COLUMNS, columns, strict=True)) | rest for rest, *columns in rows]
