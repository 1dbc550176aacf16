"""The Flask application, and what all its answers share."""

import logging

from flask import Flask, Response, jsonify, make_response, render_template, request
from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from werkzeug.exceptions import HTTPException, ServiceUnavailable

from crdgate.backend.context import Backend
from crdgate_service import api, gate, health, pages, webhooks

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",  # a page's address is its key
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}
log = logging.getLogger(__name__)


def create_app(backend: Backend) -> Flask:
    app = Flask(__name__)
    app.extensions["crdgate"] = backend
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    for module in (api, gate, health, pages, webhooks):
        app.register_blueprint(module.routes)
    app.after_request(_add_headers)
    app.register_error_handler(HTTPException, _refuse)
    app.register_error_handler(OperationalError, _database_down)
    app.register_error_handler(PoolTimeout, _database_down)
    return app


def _add_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _refuse(error: HTTPException) -> Response:
    is_browser = "text/html" in request.accept_mimetypes.values() and not request.path.startswith("/api/")
    response = (
        make_response(render_template("error.html", error=error)) if is_browser else jsonify(error=error.description)
    )
    response.status_code = error.code or 500
    response.headers.extend((name, value) for name, value in error.get_headers() if name != "Content-Type")
    return response


def _database_down(error: Exception) -> Response:
    log.error("the database failed: %s", str(error).partition("\n")[0])
    return _refuse(ServiceUnavailable("The database is not available. Nothing was stored; try again."))
