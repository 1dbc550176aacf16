"""Where forges deliver."""

from flask import Blueprint, Response, abort, current_app, jsonify, request
from werkzeug.exceptions import RequestEntityTooLarge

from crdgate.backend.forges import BadDelivery
from crdgate.backend.webhooks import deliveries
from crdgate_service.dashboard.run import access, view
from crdgate_service.request import backend, read_body
from crdgate_service.routing import LARGEST_ID

routes = Blueprint("webhooks", __name__)
MOST_BRANCHES = 1000  # in one delivery, which is stored in one transaction while other writers wait
_REFUSALS = "crdgate.refusals"
routes.record_once(
    lambda state: state.app.extensions.update(
        {_REFUSALS: deliveries.RefusalCounter(state.app.extensions["crdgate"].store)}
    )
)


@routes.post("/webhooks/<name>")
def receive(name: str) -> tuple[Response, int]:
    refusals: deliveries.RefusalCounter = current_app.extensions[_REFUSALS]
    forge = backend().forges.get(name)
    if forge is None:
        refusals.add("", "unknown-forge")
        abort(404, "No forge has this name.")
    try:
        body = read_body(backend().settings.limits.webhook_bytes, "limits.webhook_bytes")
    except RequestEntityTooLarge:
        refusals.add(name, "too-large")
        raise
    if not forge.verify(request.headers, body):
        refusals.add(name, "bad-signature")
        abort(401, "The signature is missing, or was not made with this forge's webhook_secret.")
    try:
        delivery = forge.read_delivery(request.headers, body)
    except BadDelivery as error:
        refusals.add(name, "unreadable")
        abort(400, f"This is not a {forge.settings.type} webhook: {error}.")
    if len(delivery.events) > MOST_BRANCHES:
        refusals.add(name, "too-large")
        abort(413, f"This push changes more than {MOST_BRANCHES:,} branches. Push fewer at a time.")
    receipt = deliveries.accept(backend(), forge.settings, delivery)
    runs = [{"id": run.id, "ref": run.ref, "sha": run.sha, "url": backend().links.url(run)} for run in receipt.runs]
    if not backend().links.are_signed and not forge.posts_statuses:
        for described, run in zip(runs, receipt.runs, strict=True):
            described["key"] = backend().links.verdict_key(run)
    return jsonify(runs=runs, ignored=receipt.ignored), 202


@routes.get(f"/webhooks/<name>/runs/<int(max={LARGEST_ID}):run_id>")
def verdict(name: str, run_id: int) -> Response:
    """Where `crdgate hook` waits when a login keeps it from the run's page."""
    run = access.find(run_id)
    if not (run and run.repository.forge == name and backend().links.opens_verdict(run, request.args.get("key", ""))):
        abort(404, "This key opens no run.")
    return jsonify(view.as_json(run))
