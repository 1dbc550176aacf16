"""The Argo CD gate: its routes under /api/v1, and the page of a gate run."""

from functools import partial
from typing import Any

from flask import Blueprint, Response, abort, jsonify, render_template, request

from crdgate.backend import gate, gate_decisions, reports, tokens
from crdgate.backend.store.gate import GateOverride, GateQuestion
from crdgate.backend.store.models import Token
from crdgate.findings import CouldNotRun, Result
from crdgate.gate.question import Question
from crdgate.report.summary import by_urgency, verdict
from crdgate_service.api import require_scope
from crdgate_service.bodies import read_json_object
from crdgate_service.pages import member_url
from crdgate_service.run_view import RUN_ID
from crdgate_service.state import backend

BODY_BYTES = 4 * 1024**2  # twice what the cluster lets an Application be, for the deployed sources
MOST_FINDINGS = 200
routes = Blueprint("gate", __name__)


@routes.post("/api/v1/gate")
def ask() -> tuple[Response, int]:
    token = require_scope(tokens.GATE)
    try:
        asked = gate.ask(backend(), Question.from_json(_body()), token)
    except CouldNotRun as error:
        abort(400, str(error))
    except gate.NotCovered as error:
        abort(403, f"This token does not count in the repository {error}.")
    return _answer(asked, token)


@routes.get(f"/api/v1/gate/{RUN_ID}")
def poll(run_id: int) -> tuple[Response, int]:
    token, asked = require_scope(tokens.GATE), gate.find(backend(), run_id)
    if asked is None or not gate_decisions.covers(token, asked):
        abort(404, "There is no such gate run in this token's repositories.")
    return _answer(asked, token)


@routes.post("/api/v1/gate/overrides")
def override() -> tuple[Response, int]:
    token, body = require_scope(tokens.OVERRIDE_GATE), _body()
    application, revision, by, reason = words = [body.get(key) for key in ("application", "revision", "by", "reason")]
    run_id = body.get("run")
    if not all(type(each) is str for each in words) or not (run_id is None or type(run_id) is int):
        abort(400, "Give `application`, `revision`, `by` and `reason` as text, and `run`, if any, as a number.")
    try:
        made = gate_decisions.override(backend(), str(application), str(revision), str(by), str(reason), run_id, token)
    except CouldNotRun as error:
        abort(400, str(error))
    return jsonify(_describe_override(made)), 201


@routes.get(f"/gate/{RUN_ID}")
def page(run_id: int) -> str:
    asked = gate.find(backend(), run_id)
    if asked is None or not backend().links.opens(asked.run, request.args.get("sig", "")):
        abort(404, "This link opens no run. Follow the one in the Job's log.")
    run, view = asked.run, _describe(asked, *gate_decisions.standing(backend(), asked))
    result = Result.from_json(view["result"]) if view["result"] else None
    forge = backend().forges.get(run.repository.forge)
    return render_template(
        "gate.html",
        run=run,
        view=view,
        result=result,
        verdict=verdict(result) if result and run.state != "error" else run.description,
        findings=by_urgency(result)[:MOST_FINDINGS] if result else [],
        decisions=gate_decisions.given(backend(), asked),
        member_url=partial(member_url, run),
        file_url=lambda file, line: line and forge and forge.file_url(run.repository.name, run.sha, file, line),
    )


def _body() -> dict[str, Any]:
    return read_json_object(BODY_BYTES, "the gate's limit")


def _answer(asked: GateQuestion, token: Token) -> tuple[Response, int]:
    decision, override = gate_decisions.decide(backend(), asked, token)
    return jsonify(_describe(asked, decision, override)), 202 if decision == gate_decisions.PENDING else 200


def _describe(asked: GateQuestion, decision: str, override: GateOverride | None) -> dict[str, Any]:
    """Never the sources: their Helm values may be secret."""
    run, question = asked.run, Question.from_json(asked.body)
    with backend().store.read() as session:
        report = reports.load(session, run.id) if run.finished_at else None
    return {
        "id": run.id,
        "application": question.title,
        "revisions": question.revisions,
        "deployed_revisions": [each.revision for each in question.deployed or ()],
        "decision": decision,
        "state": run.state,
        "mode": run.mode,
        "description": run.description,
        "override": _describe_override(override) if override else None,
        "url": f"{backend().settings.base_url}/gate/{backend().links.url(run).rpartition('/')[2]}",
        "result": report,
    }


def _describe_override(made: GateOverride) -> dict[str, Any]:
    about = {
        "application": made.application,
        "revisions": made.revisions,
        "at": f"{made.created_at:%Y-%m-%dT%H:%M:%SZ}",
    }
    return {**about, "by": made.overridden_by, "token": made.token, "reason": made.reason}
