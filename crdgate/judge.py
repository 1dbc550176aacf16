"""Judges the objects of one target, each as a creation or as an update of what the cluster stores."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crdgate.admission.cluster import Answer
from crdgate.admission.ratchet import same_json
from crdgate.admission.words import listing
from crdgate.findings import Finding, Problem
from crdgate.objects import Manifest
from crdgate.rulebook import Rulebook, TargetRules
from crdgate.schemas.catalog import GroupKind
from crdgate.survey import Target
from crdgate.upgrade.changes import Changes
from crdgate.verdict.doubt import allow_for_doubt
from crdgate.verdict.pairing import LivePairing, Pairing
from crdgate.verdict.tally import Tally

if TYPE_CHECKING:
    from crdgate.upgrade import replay

_MAYBE_NEVER_STORED = "The server would refuse the earlier manifest, so it may never have been stored."


class Judge:
    def __init__(
        self, target: Target, rulebook: Rulebook, stored: Target | None = None, live: list[Manifest] | None = None
    ) -> None:
        """What is stored is known from an earlier commit, `stored`, or from the cluster itself, `live`."""
        self.target, self._stored = target, stored
        self._rules = TargetRules(rulebook, target)
        self._pairing: Pairing | None = None
        self._replay: replay.Replay | None = None
        if live is not None:
            self._pairing = LivePairing(target.manifests, live, target.cluster.is_namespaced)
        elif stored is not None:
            from crdgate.upgrade.replay import Replay

            self._pairing = Pairing(target.manifests, stored.manifests, target.cluster.is_namespaced)
            self._replay = Replay(stored.cluster, target.cluster, self._is_removed, self._rules)

    def unsettled(self, tally: Tally) -> list[Manifest]:
        """The objects that need an answer. Any others have been added to the tally."""
        return self.target.manifests

    def answer(self, manifest: Manifest) -> Answer:
        olds = self._pairing.candidates(manifest) if self._pairing and not manifest.generated else []
        return self._answer(manifest, olds)

    def _answer(self, manifest: Manifest, olds: list[Manifest]) -> Answer:
        part = self.target.entries.get(manifest.entry)
        old = olds[0] if len(olds) == 1 else None
        replaced = None if old is None or (part and part.recreates) else self._replaced(manifest, old)
        answer = self.target.cluster.admit(manifest, replaced)
        answer.problems += self._rules.check(manifest, answer.stored, replaced)
        if old and replaced and answer.refused and self._may_never_have_been_stored(old):
            as_new = self.target.cluster.admit(manifest).problems + self._rules.check(manifest, None, None)
            answer.problems = [each if each in as_new else _only_if_stored(each) for each in answer.problems]
        if len(olds) > 1:
            answer.problems.append(_ambiguous(olds))
        if olds and self._replay:
            answer.problems = self._replay.explain(manifest, old or manifest, answer.problems)
            if answer.problems and answer.problems[0].rule == "upgrade.kind-removed":
                answer.source, answer.skipped, answer.stale = "the removed CRD", "", False
        if answer.problems or manifest.unknown:
            answer.problems = allow_for_doubt(manifest, answer, part)
        return answer

    def other_findings(self, changes: Changes) -> list[Finding]:
        """About the policies themselves, and the breaking changes to CRDs that no object has met."""
        return [*self._rules.findings(), *(changes.findings(self._replay, self.target.name) if self._replay else ())]

    def _is_removed(self, kind: GroupKind) -> bool:
        """The repository deployed the CRD, and has gained no chart or base, out of reach, that it may have moved to."""
        assert self._stored is not None
        names = {each.manifest.name for each in self._stored.cluster.catalog.definitions(*kind)}
        if any(each.manifest.name in names and each.crd is None for each in self.target.deployed):
            return False  # it is broken, and the server keeps the one that it has
        return kind in self._stored.in_repository and self.target.unreached <= self._stored.unreached

    def _replaced(self, manifest: Manifest, old: Manifest) -> dict[str, Any] | None:
        """The stored object that this manifest updates."""
        if self._stored is None:
            return old.value
        if old.value is manifest.value or same_json(old.value, manifest.value):
            return None  # applying it again sends no update, so a rule such as `self > oldSelf` has nothing to refuse
        return self._stored.cluster.store(old)

    def _may_never_have_been_stored(self, old: Manifest) -> bool:
        return self._stored is not None and not old.unknown and self._stored.cluster.admit(old).refused


def _only_if_stored(problem: Problem) -> Problem:
    if problem.severity != "error" or problem.rule == "admission.unknown-field":
        return problem
    return problem.uncertain(_MAYBE_NEVER_STORED)


def _ambiguous(olds: list[Manifest]) -> Problem:
    places = listing(sorted({f"{old.place} ({old.namespace})" if old.namespace else old.place for old in olds}), most=4)
    message = f"This may be an update of the object in {places}. It was judged as a new object."
    advice = "Rules that compare it with its old value were not run. Give it a namespace, or move and edit it apart."
    return Problem("coverage.ambiguous", ("metadata", "name"), message, advice, "warning")
