"""How a view reaches the backend."""

from flask import current_app

from crdgate.backend.context import Backend


def backend() -> Backend:
    found: Backend = current_app.extensions["crdgate"]
    return found
