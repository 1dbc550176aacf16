"""Finds the steps of a cluster's apps that wait for each other for ever. Controllers retry, so all else succeeds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crdgate.core.findings import Problem
from crdgate.core.words import listing
from crdgate.sync.steps import API, APPLIED, NAMESPACE, READY, SCHEMA, Key, Need, Step

_Place = tuple[int, int]  # of a sync, and of a step in it

_FLUX_ADVICE = (
    "Flux applies nothing but CRDs and Namespaces until every object of a Kustomization passes a dry run. Move the "
    "object to a Kustomization of its own, whose dependsOn names the one that must come first."
)
_HELM_ADVICE = (
    "Helm looks up every kind before it applies a release. Put the CRD in the chart's crds/, or in a release that "
    "comes first, or make the object a post-install hook."
)
_ARGO_CD_ADVICE = (
    "Give the object a sync wave no earlier than that of what must come first. If it is a CRD that it lacks, give it "
    "the sync option SkipDryRunOnMissingResource=true too."
)
_ADVICE = {
    ("Kustomization", API): _FLUX_ADVICE,
    ("Kustomization", SCHEMA): f"{_FLUX_ADVICE} Or upgrade the CRD in a commit of its own.",
    ("HelmRelease", API): _HELM_ADVICE,
    ("Application", API): _ARGO_CD_ADVICE,
    ("Application", NAMESPACE): _ARGO_CD_ADVICE,
}
_OTHER_ADVICE = "Have what is needed applied first, or remove a dependsOn, wait or health check."


class Sync(NamedTuple):
    entry: str
    steps: Sequence[Step]


class Wait(NamedTuple):
    """An app's need, and the app that would meet it."""

    entry: str
    need: Need
    provider: str

    def __str__(self) -> str:
        (what, *names), manifest, path, _ = self.need
        provider = "itself" if self.provider == self.entry else self.provider
        if what == READY or path[:2] == ("spec", "dependsOn"):
            return f"{self.entry} {'depends on' if path[1] == 'dependsOn' else 'waits for'} {provider}"
        if what == APPLIED:
            return f"{self.entry} waits to be applied by {provider}"
        deed = {API: "installed its CRD", SCHEMA: "upgraded its CRD", NAMESPACE: f"created Namespace {names[0]}"}[what]
        subject = "a later step of its own" if self.provider == self.entry else provider
        return f"{self.entry} cannot apply {manifest.kind} {manifest.name} before {subject} has {deed}"


def deadlocks(syncs: Sequence[Sync], only_sure: bool) -> Iterator[list[Wait]]:
    """Each cycle of waits, once. A need that no app meets is taken to be met by something else."""
    steps = {(at, index): step for at, sync in enumerate(syncs) for index, step in enumerate(sync.steps)}
    providers: defaultdict[Key, list[_Place]] = defaultdict(list)
    for place, step in steps.items():
        for key in step.brings:
            providers[key].append(place)
    lacking = set(providers)

    def unmet(place: _Place) -> Need | None:
        return next(
            (need for need in steps[place].needs if need.key in lacking and (need.is_sure or not only_sure)), None
        )

    stuck: dict[int, Need] = {}
    reached = [0] * len(syncs)
    waiting: defaultdict[Key, list[int]] = defaultdict(list)
    queue = list(range(len(syncs)))
    while queue:
        stuck.pop(at := queue.pop(), None)
        while (place := (at, reached[at])) in steps:
            if need := unmet(place):
                stuck[at] = need
                waiting[need.key].append(at)
                break
            lacking.difference_update(steps[place].brings)
            queue += [other for key in steps[place].brings for other in waiting.pop(key, ())]
            reached[at] += 1

    # Each app that is stuck waits for another that is, so following the waits ends in a cycle.
    following = {at: providers[need.key][0][0] for at, need in stuck.items()}
    seen: set[int] = set()
    for at in sorted(stuck):
        path = []
        while at not in seen:
            seen.add(at)
            path.append(at)
            at = following[at]
        if at in path:
            yield [Wait(syncs[one].entry, stuck[one], syncs[following[one]].entry) for one in path[path.index(at) :]]


def problem_of(cycle: Sequence[Wait]) -> Problem:
    """For the object of the first wait."""
    entry, need, _ = cycle[0]
    message = f"This sync can never succeed: {listing(map(str, cycle), 'and')}."
    return Problem("sync.order", need.path, message, _ADVICE.get((entry.split()[0], need.key[0]), _OTHER_ADVICE))
