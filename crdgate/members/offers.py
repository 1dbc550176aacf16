"""The CRDs that one commit deploys or pins for a cluster, and their form in the cache."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from crdgate.cache import recall, remember
from crdgate.objects import Manifest
from crdgate.schemas.catalog import Catalog, Definition, GroupKind
from crdgate.seats import Seat
from crdgate.survey import Survey
from crdgate.survey.model import Elsewhere

_SHELF = "members"
_KEPT_SECONDS = 24 * 3600  # a chart's version range may come to mean another release
_KEPT_SECONDS_IF_PARTIAL = 600  # what was out of reach may be back soon


@dataclass
class Offer:
    deployed: list[Definition] = field(default_factory=list)
    pinned: list[Definition] = field(default_factory=list)
    loose: list[Definition] = field(default_factory=list)  # deployed by no named target

    @property
    def ranks(self) -> list[list[Definition]]:
        return [self.deployed, self.pinned, self.loose]

    def catalog(self) -> Catalog:
        exact = [[each for each in rank if each.exact] for rank in self.ranks]
        return Catalog([*exact, *self.ranks])

    def deploys(self) -> set[GroupKind]:
        return {(each.group, each.kind) for each in (*self.deployed, *self.loose)}


def offer_of(survey: Survey, seat: Seat) -> Offer:
    offer = Offer()
    for name in seat.among(survey.targets):
        target = survey.targets[name]
        (offer.loose if name is None else offer.deployed).extend(target.deployed)
        offer.pinned += target.pinned
    # A vendored copy that a target names under `crds` is only that, though no target's paths hold it.
    copies = {each.manifest.origin.file for target in survey.targets.values() for each in target.pinned}
    offer.loose = [each for each in offer.loose if each.manifest.entry or each.manifest.origin.file not in copies]
    return offer


def digest(offers: Iterable[Offer]) -> str:
    """The same for two commits if the other members would be judged alike under either."""
    specs = [
        [[(each.exact, each.manifest.version, each.manifest.value.get("spec")) for each in rank] for rank in ranks]
        for ranks in (offer.ranks for offer in offers)
    ]
    return hashlib.sha256(json.dumps(specs, sort_keys=True).encode()).hexdigest()


def keep(key: str, offer: Offer, is_partial: bool) -> None:
    until = time.time() + (_KEPT_SECONDS_IF_PARTIAL if is_partial else _KEPT_SECONDS)
    ranks = [[(each.manifest.value, each.source, each.exact) for each in rank] for rank in offer.ranks]
    remember(_SHELF, key, json.dumps([until, ranks]).encode())


def kept(key: str) -> Offer | None:
    until, ranks = json.loads(recall(_SHELF, key) or b"[0, []]")
    if until < time.time():
        return None
    return Offer(
        *([Definition(Manifest(value, Elsewhere(at)), at, exact) for value, at, exact in rank] for rank in ranks)
    )


def from_elsewhere(offer: Offer, label: str) -> Offer:
    def relabelled(definition: Definition) -> Definition:
        source = f"{label}: {definition.source}"
        return Definition(Manifest(definition.manifest.value, Elsewhere(source)), source, definition.exact)

    return Offer(*(list(map(relabelled, rank)) for rank in offer.ranks))
