"""A page of a run's findings."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from pydantic import Field
from sqlalchemy import ColumnElement, func, literal, select
from sqlalchemy.orm import Session

from crdgate.backend.db import has_text
from crdgate.backend.db.models import AnyText, Run, StoredFinding
from crdgate.backend.runs import reports
from crdgate.core.findings import Finding
from crdgate_service.forge_links import finding_url
from crdgate_service.shapes import Paging, Searched

FINDINGS_A_PAGE = 100


class FindingFilter(Searched):
    severity: Literal["error", "warning"] | None = None
    new: bool | None = None
    """False for the findings that the baseline had too."""
    rule: str = Field("", max_length=500)
    target: str = Field("", max_length=500)


@dataclass(frozen=True, kw_only=True)
class RunFinding(Finding):
    """A finding as in the JSON report. `url` is its line on the forge."""

    url: str | None


@dataclass(frozen=True)
class RunFindings:
    """`new` and `inherited` count what the filters let through; `rules` and `targets` count in the whole run."""

    findings: list[RunFinding]
    paging: Paging
    new: int
    inherited: int
    rules: dict[str, int]
    targets: dict[str, int]


def page_of(session: Session, run: Run, wanted: FindingFilter) -> RunFindings:
    its_own = StoredFinding.run_id == run.id
    # One pass both counts and finds the page, since a search has to read every row.
    chosen = select(StoredFinding.rank, StoredFinding.new).where(its_own, *_conditions(session, wanted))
    matches = session.connection().execute(chosen.order_by(StoredFinding.rank)).all()
    counts, paging = Counter(row[1] for row in matches), Paging.of(len(matches), wanted.page, FINDINGS_A_PAGE)
    ranks = [row[0] for row in paging.slice(matches)]
    found = reports.most_urgent(session, run.id, StoredFinding.rank.in_(ranks), limit=paging.size)

    rules: Counter[str] = Counter()
    targets: Counter[str] = Counter()
    groups = StoredFinding.rule, StoredFinding.targets
    for rule, names, count in session.execute(select(*groups, func.count()).where(its_own).group_by(*groups)):
        rules[rule] += count
        targets.update(dict.fromkeys(filter(None, names.split("\n")), count))
    linked = [RunFinding.from_json({**data, "url": finding_url(run, Finding.from_json(data))}) for data in found]
    return RunFindings(
        linked, paging, counts[True], counts[False], *(dict(sorted(c.items())) for c in (rules, targets))
    )


def _conditions(session: Session, wanted: FindingFilter) -> list[ColumnElement[bool]]:
    equal = {"severity": wanted.severity, "new": wanted.new, "rule": wanted.rule or None}
    conditions = [getattr(StoredFinding, name) == value for name, value in equal.items() if value is not None]
    if wanted.target:  # SQLite's LIKE would ignore the case
        conditions.append(
            func.replace(StoredFinding.targets, literal(f"\n{wanted.target}\n", AnyText), "") != StoredFinding.targets
        )
    if wanted.q:
        columns = (getattr(StoredFinding, name) for name in reports.SEARCHED)
        conditions.append(has_text(session, wanted.q, *columns))
    return conditions
