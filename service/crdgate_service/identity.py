"""Who sent the request."""

from flask import abort, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from crdgate.backend import tokens
from crdgate.backend.principals import Principal
from crdgate_service.state import backend

_KEY = "crdgate.principal"


def current() -> Principal | None:
    if _KEY not in request.environ:
        request.environ[_KEY] = None  # so that an error's page does not ask a failed database again
        given = request.authorization
        secret = given.token if given and given.type == "bearer" else None
        token = tokens.authenticate(backend().store, secret) if secret else None
        request.environ[_KEY] = Principal.of_token(token) if token else None
    found: Principal | None = request.environ[_KEY]
    return found


def signed_in() -> Principal:
    if (who := current()) is None:
        reason = "Send a valid token as 'Authorization: Bearer ...'. `crdgate token create` makes one."
        raise Unauthorized(reason, www_authenticate=WWWAuthenticate("bearer"))
    return who


def require(who: Principal, scope: str) -> None:
    if not who.has(scope):
        abort(403, f"This token lacks the scope {scope}." if who.via == "token" else "Your role does not allow this.")
