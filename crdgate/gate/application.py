"""Puts the question together from an Application: as the cluster has it, or as a spec with revisions."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from crdgate.errors import CouldNotRun
from crdgate.gate.question import Question

PATIENCE_SECONDS = 30
PAUSE_SECONDS = 0.5


def from_cluster(read: Callable[[], dict[str, Any]]) -> Question:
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
    for each in (syncing, deployed):
        if each["revisions"] and not each["sources"]:
            each["sources"] = _sources(spec)
    return Question.from_json(_about(metadata["name"], metadata["namespace"], spec) | syncing | {"deployed": deployed})


def from_spec(name: str, namespace: str, spec: Any, revisions: Sequence[str], deployed: Sequence[str]) -> Question:
    if type(spec) is not dict or not (sources := _sources(spec)):
        raise CouldNotRun("--spec must be an Application's spec, with `source` or `sources`.")
    earlier = {"sources": sources, "revisions": list(deployed)} if deployed else None
    asked = {"sources": sources, "revisions": list(revisions), "deployed": earlier}
    return Question.from_json(_about(name, namespace, spec) | asked)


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
