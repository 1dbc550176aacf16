"""Findings as rows, and what else a run's page shows."""

import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_TEXTS = ("severity", "rule", "file", "kind", "namespace", "name", "field", "message")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_REPORTS_AT_ONCE = 50


def upgrade() -> None:
    op.add_column("reports", sa.Column("timings", sa.JSON))
    op.add_column("reports", sa.Column("patch", sa.LargeBinary))
    op.add_column("reports", sa.Column("unfixed", sa.JSON))
    findings = op.create_table(
        "findings",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("rank", sa.Integer, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("new", sa.Boolean, nullable=False),
        *(sa.Column(name, sa.Text, nullable=name not in ("severity", "rule", "message")) for name in _TEXTS),
        sa.Column("targets", sa.Text, nullable=False),
        sa.Column("rest", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "rank", name="pk_findings"),
        sa.ForeignKeyConstraint(["run_id"], ["reports.run_id"], name="fk_findings_run_id", ondelete="CASCADE"),
    )
    _move_findings(findings)


def _move_findings(findings: sa.Table) -> None:
    reports, connection = sa.table("reports", sa.column("run_id"), sa.column("body", sa.JSON)), op.get_bind()
    first, last = sa.select(reports).order_by(reports.c.run_id).limit(_REPORTS_AT_ONCE), 0
    while batch := connection.execute(first.where(reports.c.run_id > last)).all():
        if rows := [row for run_id, body in batch for row in _rows(run_id, body.pop("findings"))]:
            connection.execute(findings.insert(), rows)
        bodies = [{"id": run_id, "body": body} for run_id, body in batch]
        connection.execute(reports.update().where(reports.c.run_id == sa.bindparam("id")), bodies)
        last = batch[-1].run_id


def _rows(run_id: int, findings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """As `crdgate.backend.runs.reports` wrote them at this revision. That may change, and this may not."""
    urgency = [(not each["new"], each["severity"] != "error", not each.get("consequence")) for each in findings]
    rows = []
    for rank, position in enumerate(sorted(range(len(findings)), key=urgency.__getitem__)):
        rest = dict(findings[position])
        targets = {each["target"] for each in (rest, *rest.get("applies_to", ())) if each.get("target")}
        texts = {name: rest.pop(name, None) for name in _TEXTS}
        rest |= {name: text for name, text in texts.items() if text and _UNSTORABLE.search(text)}
        texts["targets"] = "\n".join(["", *sorted(targets), ""])
        row = {name: text and _UNSTORABLE.sub("\ufffd", text) for name, text in texts.items()}
        rows.append({"run_id": run_id, "rank": rank, "position": position, "new": rest.pop("new"), "rest": rest, **row})
    return rows
