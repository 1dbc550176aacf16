"""One gate run, and overriding it."""

from dataclasses import dataclass

from flask import abort, render_template, request
from pydantic import Field
from sqlalchemy import select

from crdgate.backend import presync
from crdgate.backend.auth.principals import Principal
from crdgate.backend.auth.tokens import OVERRIDE_GATE, READ_RUNS
from crdgate.backend.db.gate import GateQuestion
from crdgate.backend.db.models import Report
from crdgate.backend.presync import BLOCK, UNKNOWN, may
from crdgate.backend.runs import reports
from crdgate.core.findings import Finding, Skip
from crdgate.engine.sync_request import Question
from crdgate_service.addresses import root
from crdgate_service.dashboard.gate.decisions import OverrideNote
from crdgate_service.forge_links import finding_url
from crdgate_service.routing import Done
from crdgate_service.shapes import Arguments, RepositoryName, Time
from crdgate_service.sign_in import identity
from crdgate_service.state import backend

MOST_FINDINGS = MOST_SKIPS = 100
_MISSING = "There is no such gate run in your repositories."


class OverrideReason(Arguments):
    reason: str = Field(min_length=1, max_length=1000)


@dataclass(frozen=True)
class GateFinding:
    finding: Finding
    url: str | None


@dataclass(frozen=True)
class GivenAnswer:
    decision: str
    overridden: bool
    token: str
    at: Time


@dataclass(frozen=True)
class GateRun:
    id: int
    application: str
    repository: RepositoryName
    revisions: list[str]
    deployed_revisions: list[str]
    decision: str
    state: str
    mode: str | None
    description: str
    asked_at: Time
    finished_at: Time | None
    summary: dict[str, int] | None
    notes: list[str]
    findings: list[GateFinding]
    skipped: list[Skip]
    more_skipped: int
    override: OverrideNote | None
    may_override: bool
    answers: list[GivenAnswer]


def open_by_link() -> str | None:
    """The link in the Job's log needs no sign-in."""
    if request.endpoint != "gate_pages.show_gate_run" or "sig" not in request.args:
        return None
    asked = presync.find(backend(), (request.view_args or {})["run_id"])
    if asked and backend().links.opens(asked.run, request.args["sig"]):
        return render_template("gate/run.html", view=_describe(asked, identity.current()))
    if identity.current() is None:
        abort(404, "This link opens no run. Follow the one in the Job's log.")
    return None


def show_gate_run(who: Principal, run_id: int) -> GateRun:
    """A gate run, with its most urgent findings and the newest answers that were given.

    Unlike polling, reading this is not recorded as an answer.
    """
    asked = presync.find(backend(), run_id)
    if asked is None or not may(who, READ_RUNS, asked.span):
        abort(404, _MISSING)
    return _describe(asked, who)


def override_gate_run(who: Principal, arguments: OverrideReason, run_id: int) -> Done[OverrideNote]:
    """Lets the sync of this gate run go ahead, in the name of who asks."""
    asked = presync.find(backend(), run_id)
    if asked is None or not any(may(who, scope, asked.span) for scope in (READ_RUNS, OVERRIDE_GATE)):
        abort(404, _MISSING)
    if not may(who, OVERRIDE_GATE, asked.span):
        abort(403, "To override the gate, you must be allowed to in every repository of the Application.")
    made = presync.let_through(backend(), asked, who.name, arguments.reason, who)
    return Done(
        OverrideNote.of(made),
        presync.subject(made),
        made.reason,
        presync.audited_in(made),
        message="The gate is overridden. Start the sync again in Argo CD.",
        then=f"{root()}gate/{run_id}",
    )


def _describe(asked: GateQuestion, who: Principal | None) -> GateRun:
    """Never the sources: their Helm values may be secret."""
    run, question = asked.run, Question.from_json(asked.body)
    decision, override = presync.standing(backend(), asked)
    with backend().store.read() as session:
        body = (session.scalar(select(Report.body).filter_by(run_id=run.id)) if run.finished_at else None) or {}
        findings = map(Finding.from_json, reports.most_urgent(session, run.id, limit=MOST_FINDINGS) if body else ())
    skipped, given = body.get("skipped", []), presync.given(backend(), asked)
    return GateRun(
        id=run.id,
        application=question.title,
        repository=RepositoryName.of(run.repository),
        revisions=question.revisions,
        deployed_revisions=[each.revision for each in question.deployed or ()],
        decision=decision,
        state=run.state,
        mode=run.mode,
        description=run.description,
        asked_at=run.created_at,
        finished_at=run.finished_at,
        summary=run.summary,
        notes=body.get("notes", []),
        findings=[
            GateFinding(each, finding_url(run, each) if each.line or each.repository else None) for each in findings
        ],
        skipped=[Skip(**each) for each in skipped[:MOST_SKIPS]],
        more_skipped=len(skipped[MOST_SKIPS:]),
        override=OverrideNote.of(override) if override else None,
        may_override=who is not None and decision in (BLOCK, UNKNOWN) and may(who, OVERRIDE_GATE, asked.span),
        answers=[GivenAnswer(each.decision, bool(each.override_id), each.token, each.created_at) for each in given],
    )
