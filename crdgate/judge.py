"""Judges the objects of one target, each as a creation or as an update of what the cluster stores."""

from __future__ import annotations

import dataclasses

from crdgate.admission.cluster import Answer
from crdgate.admission.ratchet import same_json
from crdgate.admission.words import listing
from crdgate.findings import Finding, Problem
from crdgate.objects import Manifest
from crdgate.schemas.catalog import GroupKind
from crdgate.survey import Target
from crdgate.upgrade.changes import Changes
from crdgate.upgrade.replay import Replay
from crdgate.verdict.doubt import allow_for_doubt
from crdgate.verdict.pairing import LivePairing, Pairing

_MAYBE_NEVER_STORED = "The server would refuse the earlier manifest, so it may never have been stored."


class Judge:
    def __init__(self, target: Target, stored: Target | None = None, live: list[Manifest] | None = None) -> None:
        """What is stored is known from an earlier commit, `stored`, or from the cluster itself, `live`."""
        self.target, self._stored = target, stored
        self._pairing: Pairing | None = None
        self._replay: Replay | None = None
        self._changes: Changes | None = None
        if live is not None:
            self._pairing = LivePairing(target.manifests, live, target.cluster.is_namespaced)
        elif stored is not None:
            self._pairing = Pairing(target.manifests, stored.manifests, target.cluster.is_namespaced)
            self._replay = Replay(stored.cluster, target.cluster, self._is_removed)
            self._changes = Changes(self._replay)

    def answer(self, manifest: Manifest) -> Answer:
        part = self.target.entries.get(manifest.entry)
        olds = self._pairing.candidates(manifest) if self._pairing and not manifest.generated else []
        old = olds[0] if len(olds) == 1 else None
        answer = self._admit(manifest, None if part and part.recreates else old)
        if len(olds) > 1:
            answer.problems.append(_ambiguous(olds))
        if olds and self._replay and self._changes:
            answer.problems = self._replay.explain(manifest, old or manifest, answer.problems)
            self._changes.note(manifest, answer.problems)
            if answer.problems and answer.problems[0].rule == "upgrade.kind-removed":
                answer.source, answer.skipped, answer.stale = "the removed CRD", "", False
        if answer.problems or manifest.unknown:
            answer.problems = allow_for_doubt(manifest, answer, part)
        return answer

    def crd_findings(self) -> list[Finding]:
        """The breaking changes that no answer so far has explained."""
        return list(self._changes.findings(self.target.name)) if self._changes else []

    def _is_removed(self, kind: GroupKind) -> bool:
        """The repository deployed the CRD, and has gained no chart or base, out of reach, that it may have moved to."""
        assert self._stored is not None
        return kind in self._stored.in_repository and self.target.unreached <= self._stored.unreached

    def _admit(self, manifest: Manifest, old: Manifest | None) -> Answer:
        cluster = self.target.cluster
        if old is None or self._stored is None:
            return cluster.admit(manifest, old.value if old else None)
        if old.value is manifest.value or same_json(old.value, manifest.value):
            # Applying it again sends no update, so a rule such as `self > oldSelf` has nothing to refuse.
            return cluster.admit(manifest)
        answer = cluster.admit(manifest, self._stored.cluster.store(old))
        if answer.refused and not old.unknown and self._stored.cluster.admit(old).refused:
            as_new = cluster.admit(manifest).problems
            answer.problems = [each if each in as_new else _only_if_stored(each) for each in answer.problems]
        return answer


def _only_if_stored(problem: Problem) -> Problem:
    if problem.severity != "error" or problem.rule == "admission.unknown-field":
        return problem
    return dataclasses.replace(problem, severity="warning", help=f"{problem.help} {_MAYBE_NEVER_STORED}")


def _ambiguous(olds: list[Manifest]) -> Problem:
    places = listing(sorted({f"{old.place} ({old.namespace})" if old.namespace else old.place for old in olds}), most=4)
    message = f"This may be an update of the object in {places}. It was judged as a new object."
    advice = "Rules that compare it with its old value were not run. Give it a namespace, or move and edit it apart."
    return Problem("coverage.ambiguous", ("metadata", "name"), message, advice, "warning")
