"""The other members of a repository's clusters. Each is read only when a run needs it."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from typing import Protocol

from crdgate.cache import cache_key
from crdgate.errors import CouldNotRun, Unavailable
from crdgate.inputs import Input, Reader
from crdgate.members.offers import Offer, from_elsewhere, keep, kept, offer_of
from crdgate.schemas.catalog import Definition
from crdgate.seats import Seat
from crdgate.survey import Means, Revision, Survey, settings_of, take_survey
from crdgate.trees import Tree

Commit = str


class Member(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def seats(self) -> Sequence[Seat]: ...

    @property
    def remotes(self) -> tuple[str, ...]: ...

    def deployed(self) -> Commit | None:
        """What the cluster has. None for an empty repository."""

    def tip(self) -> Commit | None:
        """Its default branch's."""

    def tree(self, commit: Commit) -> Tree: ...


class Members:
    """For one run."""

    def __init__(self, seats: Sequence[Seat], others: Sequence[Member], replays: bool = True, reach: str = "") -> None:
        """`seats` are the checked repository's own. `reach` stands for whatever decides what may be downloaded."""
        self.seats, self.replays, self._others, self._reach = seats, replays, others, reach
        self.digest: str | None = None  # of the CRDs that the checked commit offers, once it has been surveyed
        self._surveys: dict[tuple[str, Commit], Survey] = {}
        self._offers: dict[tuple[str, str], Offer] = {}

    def of(self, cluster: str) -> list[tuple[Member, Seat]]:
        return [(member, seat) for member in self._others for seat in member.seats if seat.cluster == cluster]

    def crds_for(self, target: str | None, targets: Collection[str | None], means: Means) -> list[list[Definition]]:
        """What the others deploy, and then what they pin, in the clusters of one of the repository's `targets`."""
        clusters = [seat.cluster for seat in self.seats if target in seat.among(targets)]
        offers = [self.offer(member, seat, means) for cluster in clusters for member, seat in self.of(cluster)]
        deployed: list[Definition] = []
        pinned: list[Definition] = []
        for offer in offers:
            catalog = offer.catalog()
            for definition in (each for kind in catalog.kinds() for each in catalog.definitions(*kind)):
                (pinned if definition in offer.pinned else deployed).append(definition)
        return [deployed, pinned]

    def offer(self, member: Member, seat: Seat, means: Means) -> Offer:
        if (member.name, seat.cluster) not in self._offers:
            self._offers[member.name, seat.cluster] = self._find_offer(member, seat, means)
        return self._offers[member.name, seat.cluster]

    def survey(self, member: Member, commit: Commit, means: Means) -> Survey:
        if (member.name, commit) not in self._surveys:
            reader = Reader(means.reader.limits)
            theirs = dataclasses.replace(means, reader=reader, remotes=member.remotes, catalog=None, shared=None)
            try:
                revision = Revision([Input(member.tree(commit))])
                survey = take_survey(revision, settings_of(revision, reader.limits), theirs, fall_back=False)
            except CouldNotRun as error:
                # As an outage, since a baseline that merely cannot be read is passed over.
                raise Unavailable(f"{member.name}, which shares a cluster, cannot be read: {error}") from error
            self._surveys[member.name, commit] = survey
        return self._surveys[member.name, commit]

    def _find_offer(self, member: Member, seat: Seat, means: Means) -> Offer:
        if (commit := member.deployed()) is None:
            return Offer()
        names = repr([seat.cluster, seat.whole, *map(sorted, (seat.targets, seat.destinations, seat.elsewhere))])
        key = cache_key(member.name, commit, names, self._reach, *member.remotes)
        if (offer := kept(key)) is None:
            survey = self.survey(member, commit, means)
            offer = from_elsewhere(offer_of(survey, seat), f"{member.name}@{commit[:10]}")
            keep(key, offer, any(target.unreached for target in survey.targets.values()))
        return offer
