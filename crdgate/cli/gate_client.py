"""The gate's client: builds a sync request from an Application, sends it, and waits for the decision."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from typing import Any

import httpx

from crdgate.core.errors import CouldNotRun, NoAnswer
from crdgate.engine.sync_request import SyncRequest
from crdgate.schemas.sources.snapshot.kubeconfig import bearer

_SYNC_RESULT_SECONDS = 30
_POLL_SECONDS = 0.5
_RETRY_SECONDS = (1, 2, 4)  # enough to outlast a restart of the service
_REQUEST_SECONDS = 30
_DECISIONS = ("pending", "allow", "block", "unknown")


def from_cluster(read: Callable[[], dict[str, Any]]) -> SyncRequest:
    """Polls the Application with `read`, since Argo CD creates the hook before it records what it is syncing."""
    deadline = time.monotonic() + _SYNC_RESULT_SECONDS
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
        time.sleep(_POLL_SECONDS)
    spec = application.get("spec") or {}
    deployed = _resolved((status.get("history") or [{}])[-1])
    for state in (syncing, deployed):
        if state["revisions"] and not state["sources"]:
            state["sources"] = _sources(spec)
    syncing |= {"deployed": deployed, "operation": operation.get("startedAt") or ""}  # a retry keeps its startedAt
    if type(sync := (operation.get("operation") or {}).get("sync")) is dict:
        syncing["prune"] = sync.get("prune") is True
    return SyncRequest.from_json(_common_fields(metadata["name"], metadata["namespace"], spec) | syncing)


def from_spec(
    name: str, namespace: str, spec_json: str, revisions: Sequence[str], deployed: Sequence[str]
) -> SyncRequest:
    try:
        spec = json.loads(spec_json)
    except ValueError as error:
        raise CouldNotRun(f"--spec is not JSON: {error}") from None
    if type(spec) is not dict or not (sources := _sources(spec)):
        raise CouldNotRun("--spec must be an Application's spec, with `source` or `sources`.")
    earlier = {"sources": sources, "revisions": list(deployed)} if deployed else None
    syncing = {"sources": sources, "revisions": list(revisions), "deployed": earlier}
    return SyncRequest.from_json(_common_fields(name, namespace, spec) | syncing)


def _common_fields(name: str, namespace: str, spec: dict[str, Any]) -> dict[str, Any]:
    policy = spec.get("syncPolicy")
    return {
        "application": name,
        "namespace": namespace,
        "project": spec.get("project") or "",
        "destination": spec.get("destination") or {},
        "sync_options": (type(policy) is dict and policy.get("syncOptions")) or [],
    }


def _sources(state: dict[str, Any]) -> Any:
    """Argo CD writes an empty `source` beside `sources`."""
    source = state.get("source")
    return state.get("sources") or ([source] if type(source) is dict and source.get("repoURL") else [])


def _resolved(state: dict[str, Any]) -> dict[str, Any]:
    revisions = state.get("revisions") or ([state["revision"]] if state.get("revision") else [])
    return {"sources": _sources(state), "revisions": revisions}


def request_decision(url: str, token: str, request: SyncRequest, seconds: float) -> dict[str, Any]:
    """Sends the request, and polls for the decision. No redirect is followed, so the token stays at `url`."""
    if not url.startswith(("http://", "https://")):
        raise CouldNotRun("the service's address must start with http:// or https://.")
    deadline, route = time.monotonic() + seconds, f"{url.rstrip('/')}/api/v1/gate"
    with httpx.Client(headers={"Authorization": bearer(token)}, timeout=min(seconds, _REQUEST_SECONDS)) as http:
        answer = _call(http, "POST", route, request.to_json(), deadline)
        while answer["decision"] == "pending":
            if time.monotonic() > deadline:
                raise NoAnswer(f"there is no verdict after {seconds:g} seconds. See {answer['url']}")
            time.sleep(_POLL_SECONDS)
            answer = _call(http, "GET", f"{route}/{answer['id']}", None, deadline)
    return answer


def _call(http: httpx.Client, method: str, url: str, body: Any, deadline: float) -> dict[str, Any]:
    pauses = list(_RETRY_SECONDS)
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
    raise CouldNotRun(f"the service refused the request ({reply.status_code}): {cause if cause.isprintable() else ''}")
