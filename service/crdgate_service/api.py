"""/api/v1, behind scoped tokens. openapi.json describes it."""

from pathlib import Path

from flask import Blueprint, Response, abort, jsonify, request, send_file
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from crdgate.backend import tokens
from crdgate.backend.store.models import Token
from crdgate_service.run_view import RUN_ID, describe, find_run
from crdgate_service.state import backend

routes = Blueprint("api", __name__, url_prefix="/api/v1")


@routes.get("/openapi.json")
def openapi() -> Response:
    return send_file(Path(__file__).with_name("openapi.json"))


@routes.get(f"/runs/{RUN_ID}")
def get_run(run_id: int) -> Response:
    token = _require(tokens.READ_RUNS)
    run = find_run(run_id)
    if run is None or not tokens.covers(token, run.repository):
        abort(404, "There is no such run in this token's repositories.")
    return jsonify(describe(run))


def _require(scope: str) -> Token:
    given = request.authorization
    secret = given.token if given and given.type == "bearer" else None
    token = tokens.authenticate(backend().store, secret) if secret else None
    if token is None:
        reason = "Send a valid token as 'Authorization: Bearer ...'. `crdgate token create` makes one."
        raise Unauthorized(reason, www_authenticate=WWWAuthenticate("bearer"))
    if scope not in token.scopes:
        abort(403, f"This token lacks the scope {scope}.")
    return token
