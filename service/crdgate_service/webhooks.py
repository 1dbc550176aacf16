"""Where forges deliver."""

from flask import Blueprint, Response, abort, jsonify, request

from crdgate.backend import deliveries
from crdgate.backend.forges import BadDelivery
from crdgate_service.bodies import read_body
from crdgate_service.state import backend

routes = Blueprint("webhooks", __name__)


@routes.post("/webhooks/<name>")
def receive(name: str) -> tuple[Response, int]:
    forge = backend().forges.get(name)
    if forge is None:
        abort(404, "No forge has this name.")
    body = read_body(backend().settings.limits.webhook_bytes, "limits.webhook_bytes")
    if not forge.verify(request.headers, body):
        abort(401, "The signature is missing, or was not made with this forge's webhook_secret.")
    try:
        delivery = forge.read_delivery(request.headers, body)
    except BadDelivery as error:
        abort(400, f"This is not a {forge.settings.type} webhook: {error}.")
    receipt = deliveries.accept(backend(), forge.settings, delivery)
    runs = [{"id": run.id, "ref": run.ref, "sha": run.sha, "url": backend().links.url(run)} for run in receipt.runs]
    return jsonify(runs=runs, ignored=receipt.ignored), 202
