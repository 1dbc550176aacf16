"""The gate's client: builds a sync request from an Application, sends it, and waits for the decision."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import httpx

from crdgate.core.errors import CouldNotRun, NoAnswer
from crdgate.engine.sync_request import SyncRequest
from crdgate.schemas.sources.snapshot.kubeconfig import bearer

PATIENCE_SECONDS = 30
PAUSE_SECONDS = 0.5


def from_cluster(read: Callable[[], dict[str, Any]]) -> SyncRequest:
    """Argo CD creates the hook before it writes down what it is syncing, so that may take a moment."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        application = read()
        metadata, status = application["metadata"], application.get("status") or {}
        operation = status.get("operationState") or {}
        syncing = _resolved(operation.get("syncResult") or {})  # status.sync.revision can move on during a sync
        if syncing["revisions"]:
            break
        if operation.get("phase") != "Running" or time.monotonic() > deadline:
            raise CouldNotRun(
                f"the Application {metadata['name']} is not being synced: it has no status.operationState.syncResult."
            )
        time.sleep(PAUSE_SECONDS)
    spec = application.get("spec") or {}
    deployed = _resolved((status.get("history") or [{}])[-1])
    for state in (syncing, deployed):
        if state["revisions"] and not state["sources"]:
            state["sources"] = _sources(spec)
    return SyncRequest.from_json(
        _about(metadata["name"], metadata["namespace"], spec) | syncing | {"deployed": deployed}
    )


def from_spec(name: str, namespace: str, spec: Any, revisions: Sequence[str], deployed: Sequence[str]) -> SyncRequest:
    if type(spec) is not dict or not (sources := _sources(spec)):
        raise CouldNotRun("--spec must be an Application's spec, with `source` or `sources`.")
    earlier = {"sources": sources, "revisions": list(deployed)} if deployed else None
    asked = {"sources": sources, "revisions": list(revisions), "deployed": earlier}
    return SyncRequest.from_json(_about(name, namespace, spec) | asked)


def _about(name: str, namespace: str, spec: dict[str, Any]) -> dict[str, Any]:
    policy = spec.get("syncPolicy")
    return {
        "application": name,
        "namespace": namespace,
        "project": spec.get("project") or "",
        "destination": spec.get("destination") or {},
        "sync_options": (type(policy) is dict and policy.get("syncOptions")) or [],
    }


def _sources(holder: dict[str, Any]) -> Any:
    """Argo CD writes an empty `source` beside `sources`."""
    source = holder.get("source")
    return holder.get("sources") or ([source] if type(source) is dict and source.get("repoURL") else [])


def _resolved(holder: dict[str, Any]) -> dict[str, Any]:
    revisions = holder.get("revisions") or ([holder["revision"]] if holder.get("revision") else [])
    return {"sources": _sources(holder), "revisions": revisions}


POLL_SECONDS = 0.5
PAUSES = (1, 2, 4)  # enough to outlast a restart of the service
REQUEST_SECONDS = 30
_DECISIONS = ("pending", "allow", "block", "unknown")


def ask_service(url: str, token: str, question: SyncRequest, seconds: float) -> dict[str, Any]:
    """No redirect is followed, so the token stays at `url`."""
    if not url.startswith(("http://", "https://")):
        raise CouldNotRun("the service's address must start with http:// or https://.")
    deadline, route = time.monotonic() + seconds, f"{url.rstrip('/')}/api/v1/gate"
    with httpx.Client(headers={"Authorization": bearer(token)}, timeout=min(seconds, REQUEST_SECONDS)) as http:
        answer = _call(http, "POST", route, question.to_json(), deadline)
        while answer["decision"] == "pending":
            if time.monotonic() > deadline:
                raise NoAnswer(f"there is no verdict after {seconds:g} seconds. See {answer['url']}")
            time.sleep(POLL_SECONDS)
            answer = _call(http, "GET", f"{route}/{answer['id']}", None, deadline)
    return answer


def _call(http: httpx.Client, method: str, url: str, body: Any, deadline: float) -> dict[str, Any]:
    pauses = list(PAUSES)
    while True:
        try:
            reply = http.request(method, url, json=body)
            if reply.status_code < 500 and reply.status_code != 429:
                return _read(reply)
            cause = f"it answered {reply.status_code}"
        except httpx.InvalidURL:
            raise CouldNotRun("the service's address is not a URL.") from None
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
        if not pauses or time.monotonic() + pauses[0] > deadline:
            raise NoAnswer(f"cannot reach the crdgate service: {cause}.")
        time.sleep(pauses.pop(0))


def _read(reply: httpx.Response) -> dict[str, Any]:
    try:
        answer: dict[str, Any] = reply.json()
        if reply.is_success and answer["decision"] in _DECISIONS:
            return answer
        cause = str(answer["error"])[:500]
    except (ValueError, TypeError, KeyError):
        cause = "That is not an answer from crdgate. Is --url the service's address?"
    raise CouldNotRun(f"the service refused the question ({reply.status_code}): {cause if cause.isprintable() else ''}")
