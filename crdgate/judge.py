"""Judges the objects of one target, each as a creation or as an update of what the cluster stores."""

from __future__ import annotations

from crdgate.admission.cluster import Answer
from crdgate.admission.ratchet import same_json
from crdgate.admission.words import listing
from crdgate.findings import Problem
from crdgate.objects import Manifest
from crdgate.survey import Target
from crdgate.verdict.pairing import LivePairing, Pairing


class Judge:
    def __init__(self, target: Target, stored: Target | None = None, live: list[Manifest] | None = None) -> None:
        """What is stored is known from an earlier commit, `stored`, or from the cluster itself, `live`."""
        self.target, self._stored, self._pairing = target, stored, None
        if live is not None:
            self._pairing = LivePairing(target.manifests, live, target.cluster.is_namespaced)
        elif stored is not None:
            self._pairing = Pairing(target.manifests, stored.manifests, target.cluster.is_namespaced)

    def answer(self, manifest: Manifest) -> Answer:
        cluster = self.target.cluster
        olds = self._pairing.candidates(manifest) if self._pairing and not manifest.generated else []
        if len(olds) != 1:
            answer = cluster.admit(manifest)
            if olds:
                answer.problems.append(_ambiguous(olds))
            return answer
        if self._stored is None:
            return cluster.admit(manifest, olds[0].value)
        if olds[0].value is manifest.value or same_json(olds[0].value, manifest.value):
            # Applying it again sends no update, so a rule such as `self > oldSelf` has nothing to refuse.
            return cluster.admit(manifest)
        return cluster.admit(manifest, self._stored.cluster.store(olds[0]))


def _ambiguous(olds: list[Manifest]) -> Problem:
    places = listing(sorted({f"{old.place} ({old.namespace})" if old.namespace else old.place for old in olds}), most=4)
    message = f"This may be an update of the object in {places}. It was judged as a new object."
    advice = "Rules that compare it with its old value were not run. Give it a namespace, or move and edit it apart."
    return Problem("coverage.ambiguous", ("metadata", "name"), message, advice, "warning")
