"""A run's page, behind its signed link."""

import math
from dataclasses import dataclass

from flask import Blueprint, Response, abort, jsonify, make_response, render_template, request

from crdgate.backend.store.models import Run
from crdgate.findings import Finding, Result
from crdgate.report.summary import in_reading_order, verdict
from crdgate.report.terminal import inert
from crdgate_service.run_view import RUN_ID, describe, find_run
from crdgate_service.state import backend

FINDINGS_A_PAGE = 100
routes = Blueprint("pages", __name__)
routes.add_app_template_filter(inert)


@dataclass(frozen=True)
class FrameLine:
    number: int
    before: str
    marked: str = ""
    after: str = ""


@routes.app_template_filter()
def frame_lines(finding: Finding) -> list[FrameLine]:
    if finding.frame is None:
        return []
    start = (finding.column or 1) - 1
    end = start + max(finding.frame.width, 1)
    return [
        FrameLine(number, text[:start], text[start:end], text[end:])
        if number == finding.line
        else FrameLine(number, text)
        for number, text in enumerate(finding.frame.lines, finding.frame.first_line)
    ]


@routes.get(f"/runs/{RUN_ID}")
def run_page(run_id: int) -> Response:
    run = find_run(run_id)
    if run is None or not backend().links.opens(run, request.args.get("sig", "")):
        abort(404, "This link opens no run. Follow the one in the commit's status.")
    wants_json = request.accept_mimetypes.best_match(["text/html", "application/json"]) == "application/json"
    response = jsonify(describe(run)) if wants_json else make_response(_render(run))
    response.vary.add("Accept")
    return response


def member_url(run: Run, repository: str, commit: str, file: str, line: int | None) -> str | None:
    forge_name, _, name = repository.rpartition(":")
    forge = backend().forges.get(forge_name or run.repository.forge)
    return forge.file_url(name, commit, file, line) if forge else None


def _render(run: Run) -> str:
    view, forge = describe(run), backend().forges.get(run.repository.forge)
    result = Result.from_json(view["result"]) if view["result"] else None
    findings = sorted(in_reading_order(result), key=lambda each: (not each.new, not each.fails)) if result else []
    pages = max(math.ceil(len(findings) / FINDINGS_A_PAGE), 1)
    page = min(max(request.args.get("page", 1, type=int), 1), pages)
    return render_template(
        "run.html",
        run=run,
        result=result,
        verdict=verdict(result) if result else None,
        view=view,
        inherited=sum(not finding.new for finding in findings),
        findings=findings[(page - 1) * FINDINGS_A_PAGE : page * FINDINGS_A_PAGE],
        page=page,
        pages=pages,
        member_url=lambda *place: member_url(run, *place),
        file_url=lambda file, line: forge and forge.file_url(run.repository.name, run.sha, file, line),
    )
