"""Takes every object of a commit to its target's judge, and sets what is found against the baseline."""

from __future__ import annotations

from collections.abc import Sequence

from crdgate.forks import spread
from crdgate.judge import Judge
from crdgate.objects import Manifest
from crdgate.upgrade.changes import Changes
from crdgate.upgrade.sure_move import moves_of
from crdgate.verdict.baseline import inherit_findings, inherit_problems
from crdgate.verdict.pairing import Pairing
from crdgate.verdict.tally import Judged, Tally


class Hearing:
    """One target, with the same target in the baseline, if it is there."""

    def __init__(self, judge: Judge, base: Judge | None) -> None:
        self.judge, self.base = judge, base
        target = judge.target
        self._earlier = base and Pairing(target.manifests, base.target.manifests, target.cluster.is_namespaced)

    def hear(self, manifest: Manifest) -> Judged:
        answer = self.judge.answer(manifest)
        # The baseline is judged only where it can excuse something.
        if self.base and self._earlier and (answer.problems or answer.skipped):
            olds = self._earlier.candidates(manifest) or (self._earlier.regrouped(manifest) if answer.skipped else [])
            if len(olds) == 1:
                answer.problems = inherit_problems(manifest, answer, olds[0], self.base.answer(olds[0]))
        return Judged.of(self.judge.target.name, manifest, answer)


def judge_targets(hearings: Sequence[Hearing], changes: Changes, tally: Tally, processes: int) -> None:
    cases = [(hearing, manifest) for hearing in hearings for manifest in hearing.judge.unsettled(tally)]
    for (hearing, manifest), judged in zip(cases, _hear_all(cases, processes), strict=True):
        tally.add_judged(hearing.judge.target.name, manifest, judged)
        if judged.problems:
            changes.note(manifest, judged.problems)
            for move in (move for each in judged.problems if each.new for move in moves_of(manifest, each)):
                (tally.moves if move.rollout else tally.typos).append(move)
    for hearing in hearings:
        _judge_the_rest(hearing.judge, hearing.base, changes, tally)


def _hear_all(cases: list[tuple[Hearing, Manifest]], processes: int) -> list[Judged]:
    """Kind by kind, so that each process compiles few schemas and rules."""
    kinds = [manifest.kind for _, manifest in cases]
    order = sorted(range(len(cases)), key=kinds.__getitem__)
    heard = dict(zip(order, spread(lambda index: cases[index][0].hear(cases[index][1]), order, processes), strict=True))
    return [heard[index] for index in range(len(cases))]


def _judge_the_rest(judge: Judge, base: Judge | None, changes: Changes, tally: Tally) -> None:
    if findings := judge.other_findings(changes):
        named = {(each.file, each.line) for each in tally.findings if each.rule == "crd.invalid"}
        findings = [each for each in findings if each.rule != "crd.invalid" or (each.file, each.line) not in named]
        tally.findings += inherit_findings(findings, base.other_findings(Changes()) if base else ())
