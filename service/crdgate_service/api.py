"""/api/v1, behind scoped tokens. openapi.json describes it."""

from flask import Blueprint, Response, abort, jsonify, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from crdgate.backend import gate, gate_decisions, snapshots, tokens
from crdgate.backend.store.models import StoredSnapshot, Token
from crdgate.findings import CouldNotRun
from crdgate.sources.snapshot.file import NAME, NAME_RULE
from crdgate_service import openapi
from crdgate_service.bodies import read_body
from crdgate_service.dashboard import SECTIONS
from crdgate_service.run_view import RUN_ID, describe, find_run
from crdgate_service.state import backend

routes = Blueprint("api", __name__, url_prefix="/api/v1")


@routes.get("/openapi.json")
def openapi_document() -> Response:
    return jsonify(openapi.document(operation for section in SECTIONS for operation in section.operations))


@routes.get(f"/runs/{RUN_ID}")
def get_run(run_id: int) -> Response:
    token = require_scope(tokens.READ_RUNS)
    run, asked = find_run(run_id), gate.find(backend(), run_id)
    if run is None or not tokens.covers(token, run.repository) or (asked and not gate_decisions.covers(token, asked)):
        abort(404, "There is no such run in this token's repositories.")
    return jsonify(describe(run))


@routes.get("/snapshots")
def list_snapshots() -> Response:
    require_scope(tokens.READ_SNAPSHOTS)
    return jsonify(snapshots=[_describe_snapshot(each) for each in snapshots.list_all(backend())])


@routes.put("/snapshots/<name>")
def put_snapshot(name: str) -> Response:
    require_scope(tokens.WRITE_SNAPSHOTS, f"{tokens.WRITE_SNAPSHOTS}:{name}")
    if not NAME.fullmatch(name):
        abort(400, NAME_RULE)
    data = read_body(backend().settings.limits.snapshot_bytes, "limits.snapshot_bytes")
    try:
        stored, changed = snapshots.put(backend(), name, data)
    except CouldNotRun as error:
        abort(400, str(error))
    return jsonify(snapshot=_describe_snapshot(stored), changed=changed)


def _describe_snapshot(stored: StoredSnapshot) -> dict[str, str | int]:
    times = {name: f"{getattr(stored, name):%Y-%m-%dT%H:%M:%SZ}" for name in ("taken_at", "received_at", "changed_at")}
    return {"name": stored.name, "kubernetes": stored.kubernetes, "crds": stored.crds, **times}


def require_scope(*any_of: str) -> Token:
    given = request.authorization
    secret = given.token if given and given.type == "bearer" else None
    token = tokens.authenticate(backend().store, secret) if secret else None
    if token is None:
        reason = "Send a valid token as 'Authorization: Bearer ...'. `crdgate token create` makes one."
        raise Unauthorized(reason, www_authenticate=WWWAuthenticate("bearer"))
    if set(any_of).isdisjoint(token.scopes):
        abort(403, f"This token lacks the scope {' or '.join(any_of)}.")
    return token
