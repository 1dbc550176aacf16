"""What the gate is asked. It comes from outside, so reading it checks every part that is used."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

from crdgate.core.errors import CouldNotRun

MOST_SOURCES = 50
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_VERSION = re.compile(r"[\w.+:-]{1,128}", re.ASCII)
_KEYS = {"application", "namespace", "project", "destination", "sync_options", "sources", "revisions", "deployed"}


@dataclass(frozen=True)
class ResolvedSource:
    """One of an Application's `sources`, with the commit or chart version that Argo CD resolved it to."""

    fields: dict[str, Any]
    revision: str

    @property
    def url(self) -> str:
        return str(self.fields["repoURL"])

    @property
    def is_git(self) -> bool:
        return not self.fields.get("chart") and not self.url.startswith("oci://")


@dataclass(frozen=True)
class SyncRequest:
    application: str
    namespace: str
    project: str
    destination: dict[str, str]
    sync_options: tuple[str, ...]
    sources: tuple[ResolvedSource, ...]
    deployed: tuple[ResolvedSource, ...] | None  # empty before the first sync; None if the asker does not know

    @classmethod
    def from_json(cls, body: Any) -> SyncRequest:
        _need(type(body) is dict, "the question must be a JSON object")
        _need(body.keys() <= _KEYS, f"the question's fields are {', '.join(sorted(_KEYS))}")
        name, namespace = body.get("application"), body.get("namespace", "argocd")
        for key, value in (("application", name), ("namespace", namespace)):
            _need(type(value) is str and _NAME.fullmatch(value), f"`{key}` must be a Kubernetes name")
        project, options = body.get("project", ""), body.get("sync_options", [])
        _need(type(project) is str, "`project` must be text")
        _need(
            type(options) is list and all(type(option) is str for option in options), "`sync_options` must list texts"
        )
        destination = body.get("destination", {})
        is_flat = type(destination) is dict and all(type(value) is str for value in destination.values())
        _need(is_flat, "`destination` must be an object of texts: server or name, and namespace")
        sources, deployed = _sources(body, ""), body.get("deployed")
        _need(sources, "`sources` must list at least one source")
        _need(deployed is None or type(deployed) is dict, "`deployed` must be an object with sources and revisions")
        earlier = None if deployed is None else _sources(deployed, "deployed.")
        return cls(name, namespace, project, destination, tuple(options), sources, earlier)

    def to_json(self) -> dict[str, Any]:
        return {
            "application": self.application,
            "namespace": self.namespace,
            "project": self.project,
            "destination": self.destination,
            "sync_options": list(self.sync_options),
            **_listed(self.sources),
            "deployed": None if self.deployed is None else _listed(self.deployed),
        }

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.application}"

    @property
    def revisions(self) -> list[str]:
        return [source.revision for source in self.sources]

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.to_json(), sort_keys=True).encode()).hexdigest()


def main_source(sources: tuple[ResolvedSource, ...]) -> ResolvedSource | None:
    """The one whose repository gives the CRDs, settings and policies: the first with manifests, else with values."""
    in_git = [source for source in sources if source.is_git]
    return next((source for source in in_git if source.fields.get("path")), next(iter(in_git), None))


def _listed(sources: tuple[ResolvedSource, ...]) -> dict[str, Any]:
    return {"sources": [source.fields for source in sources], "revisions": [source.revision for source in sources]}


def _sources(body: dict[str, Any], prefix: str) -> tuple[ResolvedSource, ...]:
    listed, revisions = body.get("sources", []), body.get("revisions", [])
    _need(type(listed) is list and len(listed) <= MOST_SOURCES, f"`{prefix}sources` must list up to {MOST_SOURCES}")
    _need(
        type(revisions) is list and len(revisions) == len(listed), f"`{prefix}revisions` must give one for each source"
    )
    sources = tuple(map(ResolvedSource, listed, revisions))
    for index, source in enumerate(sources):
        url = source.fields.get("repoURL") if type(source.fields) is dict else None
        _need(type(url) is str and url and url.isprintable(), f"`{prefix}sources[{index}]` needs a repoURL")
        for key in ("path", "chart", "targetRevision"):
            _need(type(source.fields.get(key, "")) is str, f"`{prefix}sources[{index}].{key}` must be text")
        form, what = (_COMMIT, "a full commit id") if source.is_git else (_VERSION, "a chart's version")
        is_right = type(source.revision) is str and form.fullmatch(source.revision)
        _need(is_right, f"`{prefix}revisions[{index}]` must be {what}")
    return sources


def _need(condition: object, complaint: str) -> None:
    if not condition:
        raise CouldNotRun(f"{complaint}.")
