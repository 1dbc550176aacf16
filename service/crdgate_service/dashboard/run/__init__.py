"""A run: its page, its downloads, and what can be done with it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from flask import abort, jsonify, make_response, redirect, render_template, request
from flask.typing import ResponseReturnValue
from pydantic import Field
from sqlalchemy import select

from crdgate import report
from crdgate.backend import acceptance, heads, reports
from crdgate.backend.principals import Principal
from crdgate.backend.store import models
from crdgate.backend.store.gate import GATE
from crdgate.backend.tokens import READ_RUNS, WRITE_RUNS
from crdgate.findings import CouldNotRun, Result
from crdgate_service import identity
from crdgate_service.addresses import href, root
from crdgate_service.dashboard.run import access, page
from crdgate_service.dashboard.run.findings import FindingFilter, RunFindings, page_of
from crdgate_service.dashboard.run.view import Run, whole
from crdgate_service.routing import API, LARGEST_ID, Done, Download, Function, Operation, Section
from crdgate_service.shapes import Arguments
from crdgate_service.state import backend

section = Section("run")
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


class AcceptanceReason(Arguments):
    reason: str = Field(min_length=1, max_length=1000)
    """Why the commit's findings should stop failing later commits."""


@dataclass(frozen=True)
class NextRun:
    run: int


def _opens(
    below: str, html: Callable[[Principal, int], ResponseReturnValue] | None = None
) -> Callable[[Function], Function]:
    """As `section.shows`, but outside the API the run's signed link will do too."""

    def register(function: Function) -> Function:
        operation = Operation("get", f"/runs/<int:run_id>{below}", READ_RUNS, function)

        def answer(who: Principal, run_id: int) -> ResponseReturnValue:
            given = {name: value for name, value in request.args.items() if value}
            found = operation.call(who, lambda: given, {"run_id": run_id})
            # A file's name may hold half a surrogate pair, which only this way of writing JSON survives.
            return (
                operation.respond(found)
                if isinstance(found, Download)
                else jsonify(operation.adapter.dump_python(found))
            )

        def serve(run_id: int) -> ResponseReturnValue:
            who = access.visitor(run_id)
            wants_json = request.accept_mimetypes.best_match(["text/html", "application/json"]) == "application/json"
            response = make_response(html(who, run_id) if html and not wants_json else answer(who, run_id))
            response.vary.add("Accept")
            return response

        path, name = f"/runs/<int(max={LARGEST_ID}):run_id>{below}", function.__name__
        section.operations.append(operation)
        section.add_url_rule(path, name, serve)
        section.add_url_rule(API + path, f"{name}_api", lambda run_id: answer(identity.signed_in(), run_id))
        return function

    return register


def _page(who: Principal, run_id: int) -> ResponseReturnValue:
    identity.require(who, READ_RUNS)
    run = access.readable(who, run_id)
    if run.kind == GATE:
        signature = f"?sig={request.args['sig']}" if who is access.LINK_HOLDER else ""
        return redirect(f"{root()}gate/{run.id}{signature}")
    return render_template("run.html", view=page.compose(who, run))


@_opens("", _page)
def get_run(who: Principal, run_id: int) -> Run:
    """One run, with its whole report."""
    return whole(who, access.readable(who, run_id))


@_opens("/findings")
def list_run_findings(who: Principal, arguments: FindingFilter, run_id: int) -> RunFindings:
    """A page of a run's findings: new before inherited, errors before warnings."""
    run = access.readable(who, run_id)
    with backend().store.read() as session:
        return page_of(session, run, arguments)


@_opens("/report")
def download_run_report(who: Principal, arguments: ReportFormat, run_id: int) -> Download:
    """A run's report, in any format of `crdgate check`."""
    run = access.readable(who, run_id)
    with backend().store.read() as session:
        whole: dict[str, Any] = reports.load(session, run.id) or abort(404, "This run has no report.")
    text = report.render(arguments.format, Result.from_json(whole))
    ending, media_type = _FILES.get(arguments.format, ("txt", "text/plain"))
    return Download(text.encode(errors="backslashreplace"), f"crdgate-{run.id}.{ending}", media_type)


@_opens("/patch")
def download_run_patch(who: Principal, run_id: int) -> Download:
    """The sure fixes of a run's findings, for `git apply`."""
    run = access.readable(who, run_id)
    with backend().store.read() as session:
        patch = session.scalar(select(models.Report.patch).filter_by(run_id=run.id))
    return Download(patch or abort(404, "This run has no patch."), f"crdgate-{run.id}.patch", "text/x-diff")


@section.does("/runs/<int:run_id>/rerun", WRITE_RUNS, "run.rerun")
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


@section.does("/runs/<int:run_id>/accept", WRITE_RUNS, "run.accept")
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
