"""The CRDs that one commit deploys or pins for a shared cluster, and their form in the cache."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from crdgate.core.cache import recall, remember
from crdgate.engine.scenario import Seat
from crdgate.engine.state import Elsewhere, RepositoryState
from crdgate.schemas.catalog import Catalog, Definition, GroupKind
from crdgate.source.objects import Manifest

_SHELF = "members"
_CACHED_SECONDS = 24 * 3600  # a chart's version range may come to mean another release
_CACHED_SECONDS_IF_PARTIAL = 600  # what was out of reach may be back soon


@dataclass
class ProvidedCrds:
    deployed: list[Definition] = field(default_factory=list)
    pinned: list[Definition] = field(default_factory=list)
    loose: list[Definition] = field(default_factory=list)  # deployed by no named target

    @staticmethod
    def of(state: RepositoryState, binding: Seat) -> ProvidedCrds:
        crds = ProvidedCrds()
        for name in binding.among(state.clusters):
            (crds.loose if name is None else crds.deployed).extend(state.clusters[name].deployed)
            crds.pinned += state.clusters[name].pinned
        # A vendored copy that a target names under `crds` is only that, though no target's paths hold it.
        copies = {each.manifest.origin.file for cluster in state.clusters.values() for each in cluster.pinned}
        crds.loose = [each for each in crds.loose if each.manifest.entry or each.manifest.origin.file not in copies]
        return crds

    @property
    def ranks(self) -> list[list[Definition]]:
        return [self.deployed, self.pinned, self.loose]

    def catalog(self) -> Catalog:
        exact = [[each for each in rank if each.exact] for rank in self.ranks]
        return Catalog([*exact, *self.ranks])

    def deployed_kinds(self) -> set[GroupKind]:
        return {(each.group, each.kind) for each in (*self.deployed, *self.loose)}

    def dump(self, label: str) -> list[list[tuple[object, str, bool]]]:
        """Without their files, which are not for another repository's reports."""
        return [[(each.manifest.value, f"{label}: {each.source}", each.exact) for each in rank] for rank in self.ranks]

    @staticmethod
    def load(ranks: Any) -> ProvidedCrds:
        return ProvidedCrds(
            *([Definition(Manifest(value, Elsewhere(at)), at, exact) for value, at, exact in rank] for rank in ranks)
        )


def digest(state: RepositoryState, bindings: Iterable[Seat]) -> str:
    """The same for two commits if the other members would get the same findings under either."""
    specs = [
        [[(each.exact, each.manifest.version, each.manifest.value.get("spec")) for each in rank] for rank in ranks]
        for ranks in (ProvidedCrds.of(state, binding).ranks for binding in bindings)
    ]
    return hashlib.sha256(json.dumps(specs, sort_keys=True).encode()).hexdigest()


def cached(key: str) -> ProvidedCrds | None:
    until, ranks = json.loads(recall(_SHELF, key) or b"[0, []]")
    return ProvidedCrds.load(ranks) if until >= time.time() else None


def cache(key: str, state: RepositoryState, binding: Seat, label: str) -> ProvidedCrds:
    """Gives them as they will come from the cache."""
    is_partial = any(cluster.unreached for cluster in state.clusters.values())
    until = time.time() + (_CACHED_SECONDS_IF_PARTIAL if is_partial else _CACHED_SECONDS)
    ranks = ProvidedCrds.of(state, binding).dump(label)
    remember(_SHELF, key, json.dumps([until, ranks]).encode())
    return ProvidedCrds.load(ranks)
