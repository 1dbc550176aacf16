"""Which apps surely run in one cluster. A target may stand for several, each with its own Flux or Argo CD."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Hashable, Iterable
from enum import Enum

from crdgate.render.follow import LOCAL_CLUSTER, app_manifests
from crdgate.render.model import Rendered
from crdgate.source.objects import App, Manifest


class Together(Enum):
    NO = 0
    MAYBE = 1
    YES = 2


def cluster_of(app: App | None) -> str | None:
    """An app's own cluster is that of the app which deploys it. None for the one that Flux or Argo CD runs in."""
    while app and app.destination in (None, LOCAL_CLUSTER):
        app = app.parent
    return app.destination if app else None


class Installations:
    """Sorts apps by the entry point that leads to them."""

    def __init__(self, apps: Iterable[Rendered]) -> None:
        apps = [app for app in apps if app.is_deployed]
        # A cluster's folder is followed first, and only then turns out to be deployed by one of its own apps.
        self._deployers = {
            (manifest.identity, manifest.origin.file): app
            for app in apps
            if app.manifest
            for manifest in app_manifests(app.manifests)
        }
        self._names: defaultdict[Hashable, set[str]] = defaultdict(set)
        self._inputs: defaultdict[Hashable, set[str]] = defaultdict(set)
        for app in (app for app in apps if app.manifest):
            self._names[self._entry_point(app)].add(app.entry)
            self._inputs[self._entry_point(app)] |= app.inputs

    def together(self, one: App, other: App) -> Together:
        if cluster_of(one) != cluster_of(other):
            return Together.NO
        first, second = self._entry_point(one), self._entry_point(other)
        if first == second:
            return Together.YES
        if self._names[first] & self._names[second]:
            return Together.NO  # one cluster cannot hold two apps of one name
        # Entry points that share files are most often the environments of one product, each for a cluster of its own.
        is_beside = posixpath.dirname(first[1]) == posixpath.dirname(second[1]) and not (first[0] or second[0])
        return Together.YES if is_beside and not self._inputs[first] & self._inputs[second] else Together.MAYBE

    def _entry_point(self, app: App) -> tuple[str, str]:
        """The overlay or chart that it comes from, or else the file."""
        above = [app]
        while (manifest := app.manifest) and (parent := app.parent or self._deployer(manifest)) and parent not in above:
            above.append(app := parent)
        return ("", app.manifest.origin.file) if app.manifest else (app.entry, "")

    def _deployer(self, manifest: Manifest) -> App | None:
        return self._deployers.get((manifest.identity, manifest.origin.file))
