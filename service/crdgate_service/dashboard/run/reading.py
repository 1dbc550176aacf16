"""A run, its findings and its downloads."""

from typing import Any, Literal

from flask import abort
from sqlalchemy import select

from crdgate import report
from crdgate.backend.auth.principals import Principal
from crdgate.backend.db import models
from crdgate.backend.runs import reports
from crdgate.core.findings import Result
from crdgate_service.dashboard.run import access
from crdgate_service.dashboard.run.findings import FindingFilter, RunFindings, page_of
from crdgate_service.dashboard.run.view import Run, whole
from crdgate_service.routing import Download
from crdgate_service.shapes import Arguments
from crdgate_service.state import backend

_FILES = {
    "json": ("json", "application/json"),
    "markdown": ("md", "text/markdown"),
    "sarif": ("sarif", "application/sarif+json"),
    "junit": ("xml", "application/xml"),
    "gitlab": ("gitlab.json", "application/json"),
    "github": ("github.txt", "text/plain"),
}


class ReportFormat(Arguments):
    format: Literal["text", "json", "markdown", "sarif", "junit", "gitlab", "github"] = "json"


def get_run(who: Principal, run_id: int) -> Run:
    """One run, with its whole report."""
    return whole(who, access.readable(who, run_id))


def list_run_findings(who: Principal, arguments: FindingFilter, run_id: int) -> RunFindings:
    """A page of a run's findings: new before inherited, errors before warnings."""
    run = access.readable(who, run_id)
    with backend().store.read() as session:
        return page_of(session, run, arguments)


def download_run_report(who: Principal, arguments: ReportFormat, run_id: int) -> Download:
    """A run's report, in any format of `crdgate check`."""
    run = access.readable(who, run_id)
    with backend().store.read() as session:
        stored: dict[str, Any] = reports.load(session, run.id) or abort(404, "This run has no report.")
    text = report.render(arguments.format, Result.from_json(stored))
    ending, media_type = _FILES.get(arguments.format, ("txt", "text/plain"))
    return Download(text.encode(errors="backslashreplace"), f"crdgate-{run.id}.{ending}", media_type)


def download_run_patch(who: Principal, run_id: int) -> Download:
    """The sure fixes of a run's findings, for `git apply`."""
    run = access.readable(who, run_id)
    with backend().store.read() as session:
        patch = session.scalar(select(models.Report.patch).filter_by(run_id=run.id))
    return Download(patch or abort(404, "This run has no patch."), f"crdgate-{run.id}.patch", "text/x-diff")
