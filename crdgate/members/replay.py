"""Replays one repository's CRD changes over the objects of the other members. Only what the change causes is told."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from crdgate.admission.cluster import Answer, Cluster
from crdgate.findings import Finding
from crdgate.members.model import Commit, Member, Members
from crdgate.members.offers import digest, offer_of
from crdgate.objects import Manifest
from crdgate.rulebook import Rulebook, TargetRules
from crdgate.schemas.catalog import Catalog, Definition, GroupKind
from crdgate.seats import Seat
from crdgate.survey import Means, Survey, Target
from crdgate.upgrade.changes import Changes
from crdgate.upgrade.replay import Replay
from crdgate.verdict.doubt import allow_for_doubt
from crdgate.verdict.pairing import Pairing

_NAME_THE_TARGET = "In the service's `clusters` setting, name the right target, as REPOSITORY#TARGET."


def replay_over_members(
    members: Members,
    head: Survey,
    base: Survey | None,
    stored: Survey | None,
    rulebook: Rulebook,
    means: Means,
    changes: Changes,
    only: Collection[GroupKind] | None = None,
) -> list[Finding]:
    """`stored` is what the cluster has. A finding that `base` would cause too is inherited.

    With `only`, changes to the CRDs of other kinds are left alone, as when one Application is synced.
    """
    members.digest = digest(offer_of(head, seat) for seat in members.seats)
    findings = [each for seat in members.seats for each in _missing_targets(seat, head, "this repository")]
    if stored is None or not members.replays:
        return findings
    for seat in members.seats:
        found = list(_Upgrade(members, seat, stored, head, rulebook, means, changes).findings(only))
        had: set[Finding] = set()
        if found and base and base is not stored:
            had = set(map(_essence, _Upgrade(members, seat, stored, base, rulebook, means, Changes()).findings(only)))
        findings += [dataclasses.replace(each, new=_essence(each) not in had) for each in found]
    return findings


def _essence(finding: Finding) -> Finding:
    return dataclasses.replace(finding, schema=None, help="")


@dataclass
class _Upgrade:
    """From one commit's CRDs to another's, in one cluster."""

    members: Members
    seat: Seat
    before: Survey
    after: Survey
    rulebook: Rulebook
    means: Means
    changes: Changes

    def __post_init__(self) -> None:
        old, new = offer_of(self.before, self.seat), offer_of(self.after, self.seat)
        self._old, self._new = old.catalog(), new.catalog()
        self._deployed, self._deploys = old.deploys(), new.deploys()

    def findings(self, only: Collection[GroupKind] | None) -> Iterator[Finding]:
        others = self.members.of(self.seat.cluster)
        asked = (kind for kind in self._old.kinds() if others and (only is None or kind in only))
        kinds = set(filter(self._is_changed, asked))
        if kinds - self._deploys:
            # A pin only describes the cluster. Where another member deploys the CRD, that one decides.
            for member, seat in others:
                kinds -= self.members.offer(member, seat, self.means).deploys() - self._deploys
        for kind in sorted(kinds):
            if max(len(self._old.definitions(*kind)), len(self._new.definitions(*kind))) > 1:
                kinds.remove(kind)
                message = f"This repository defines {kind[1]} in several ways, so its change was not replayed"
                yield self._warning("coverage.ambiguous", f"{message} over the other members.", _NAME_THE_TARGET)
        for member, seat in others if kinds else ():
            yield from self._over(member, seat, kinds)

    def _is_changed(self, kind: GroupKind) -> bool:
        old, new = self._old.definitions(*kind), self._new.definitions(*kind)
        if not old[0].exact:
            return False
        if not new or not new[0].exact:
            return not new and kind in self._deployed and _unreached(self.after) <= _unreached(self.before)
        return len(old) != len(new) or not all(any(map(each.same_as, old)) for each in new)

    def _over(self, member: Member, seat: Seat, kinds: set[GroupKind]) -> Iterator[Finding]:
        if (tip := member.tip()) is None:
            return
        deployed = member.deployed() or tip
        now, then = (self.members.survey(member, commit, self.means) for commit in (tip, deployed))
        yield from _missing_targets(seat, now, member.name)
        targets, earlier = ([each.targets[name] for name in seat.among(each.targets)] for each in (now, then))
        olds = [each for target in earlier for each in _of_kinds(target, kinds)]
        for target in targets:
            same = then.targets.get(target.name)
            yield from self._replay(member, tip, target, _of_kinds(target, kinds), same.manifests if same else olds)
        is_broken = any(finding.fails for finding in now.findings)
        if is_broken and deployed != tip:  # an object that can no longer be read has not left the cluster
            seen = {each.identity for target in targets for each in target.manifests}
            for target in earlier:
                unseen = [each for each in _of_kinds(target, kinds) if each.identity not in seen]
                yield from self._replay(member, deployed, target, unseen, [])
        if is_broken or _unreached(now):
            message = f"Parts of {member.name} cannot be read or rendered, so the CRD change was not replayed on them."
            yield self._warning("coverage.unresolved", message, "That repository's own report says which.")

    def _replay(
        self, member: Member, commit: Commit, target: Target, manifests: list[Manifest], olds: list[Manifest]
    ) -> Iterator[Finding]:
        if not manifests:
            return
        old, new = (self._cluster(*each, target) for each in ((self.before, self._old), (self.after, self._new)))
        replay = Replay(old, new, lambda _: True, TargetRules(self.rulebook, target))
        pairing = Pairing(manifests, olds, old.is_namespaced)
        told = set()
        for manifest in manifests:
            earlier = pairing.candidates(manifest)
            caused = replay.explain(manifest, earlier[0] if len(earlier) == 1 else manifest, [])
            rules = {problem.rule for problem in caused}
            problems = allow_for_doubt(manifest, Answer(caused), target.entries.get(manifest.entry))
            self.changes.note(manifest, problems)
            source = _source(self._new.definitions(manifest.group, manifest.kind))
            for problem in problems:
                if problem.rule in rules and not (problem.once and problem.message in told):
                    told.add(problem.message)
                    finding = manifest.finding(problem, self.seat.cluster, source)
                    yield dataclasses.replace(finding, repository=member.name, commit=commit, frame=None)

    def _cluster(self, survey: Survey, catalog: Catalog, theirs: Target) -> Cluster:
        """On the Kubernetes version that this repository states, or else on the member's."""
        releases = (survey.targets[name].cluster.release for name in self.seat.among(survey.targets))
        return Cluster(catalog, next((each for each in releases if not each.assumed), theirs.cluster.release))

    def _warning(self, rule: str, message: str, advice: str) -> Finding:
        return Finding(rule=rule, severity="warning", target=self.seat.cluster, message=message, help=advice)


def _missing_targets(seat: Seat, survey: Survey, repository: str) -> Iterator[Finding]:
    for name in sorted(seat.targets.difference(survey.targets)):
        message = f"The cluster {seat.cluster} lists the target {name}, which {repository} does not have."
        yield Finding(rule="coverage.unresolved", severity="warning", message=message, help=_NAME_THE_TARGET)


def _of_kinds(target: Target, kinds: set[GroupKind]) -> list[Manifest]:
    return [each for each in target.manifests if (each.group, each.kind) in kinds]


def _unreached(survey: Survey) -> set[str]:
    return {entry for target in survey.targets.values() for entry in target.unreached}


def _source(definitions: list[Definition]) -> str:
    return definitions[0].source if definitions else "the removed CRD"
