"""A page of a run's findings."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field
from sqlalchemy.orm import Session

from crdgate.backend.auth.principals import Principal
from crdgate.backend.db.models import Run
from crdgate.backend.runs.reports import VisibleReport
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


def page_of(session: Session, who: Principal, run: Run, wanted: FindingFilter) -> RunFindings:
    report = VisibleReport(session, run, who)
    # One pass both counts and finds the page, since a search has to read every row.
    matches = report.matches(wanted)
    paging = Paging.of(len(matches), wanted.page, FINDINGS_A_PAGE)
    found = report.findings(paging.slice(matches))
    linked = [RunFinding.from_json({**data, "url": finding_url(run, Finding.from_json(data))}) for data in found]
    new, inherited = (sum(match.findings for match in matches if match.new == is_new) for is_new in (True, False))
    return RunFindings(linked, paging, new, inherited, *report.totals())
