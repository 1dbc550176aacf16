"""/api/v1, behind scoped tokens. openapi.json describes it."""

from functools import cache
from typing import Any

from flask import Blueprint, Response, abort, jsonify

from crdgate.backend import snapshots
from crdgate.backend.auth import audit, tokens
from crdgate.backend.db.models import StoredSnapshot
from crdgate.core.errors import CouldNotRun
from crdgate.schemas.sources.snapshot.file import NAME, NAME_RULE
from crdgate_service import openapi
from crdgate_service.bodies import read_body
from crdgate_service.dashboard import SECTIONS
from crdgate_service.sign_in import identity
from crdgate_service.state import backend

routes = Blueprint("api", __name__, url_prefix="/api/v1")


@routes.get("/openapi.json")
def openapi_document() -> Response:
    return jsonify(_document())


@cache
def _document() -> dict[str, Any]:
    """Slow to make, and anybody may ask for it."""
    return openapi.document(operation for section in SECTIONS for operation in section.operations)


@routes.get("/snapshots")
def list_snapshots() -> Response:
    identity.token_holder(tokens.READ_SNAPSHOTS)
    return jsonify(snapshots=[_describe_snapshot(each) for each in snapshots.list_all(backend())])


@routes.put("/snapshots/<name>")
def put_snapshot(name: str) -> Response:
    with identity.auditing_refusals("snapshot.put", name):
        who = identity.token_holder(tokens.WRITE_SNAPSHOTS, f"{tokens.WRITE_SNAPSHOTS}:{name}")
    if not NAME.fullmatch(name):
        abort(400, NAME_RULE)
    data = read_body(backend().settings.limits.snapshot_bytes, "limits.snapshot_bytes")
    try:
        stored, changed = snapshots.put(backend(), name, data)
    except CouldNotRun as error:
        abort(400, str(error))
    if changed:
        detail = f"Kubernetes {stored.kubernetes}; CRDs: {stored.crds}"
        audit.record(backend().store, who, "snapshot.put", name, detail)
    return jsonify(snapshot=_describe_snapshot(stored), changed=changed)


def _describe_snapshot(stored: StoredSnapshot) -> dict[str, str | int]:
    times = {name: f"{getattr(stored, name):%Y-%m-%dT%H:%M:%SZ}" for name in ("taken_at", "received_at", "changed_at")}
    return {"name": stored.name, "kubernetes": stored.kubernetes, "crds": stored.crds, **times}
