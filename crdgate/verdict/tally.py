"""Gathers the answers for all objects into a result."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from crdgate.admission.cluster import Answer
from crdgate.config import Exemption
from crdgate.findings import Finding, Problem, Result, SchemaUse, Skip
from crdgate.objects import Manifest
from crdgate.upgrade.sure_move import SureMove
from crdgate.verdict.exemptions import spares
from crdgate.verdict.repeats import merge_repeats

_Row = tuple[str, str, str, str]  # target, apiVersion, kind, and the schema's source or the reason for a skip


class Judged(NamedTuple):
    """What a result keeps of one object's answer."""

    source: str
    skipped: str
    note: str
    problems: Sequence[Problem] = ()
    findings: Sequence[Finding | None] = ()  # one for each problem, but none yet for one that is told only once

    @staticmethod
    def of(target: str | None, manifest: Manifest, answer: Answer) -> "Judged":
        if not answer.problems:
            return _faultless(answer.source, answer.skipped, answer.note)
        schema = answer.source or None
        findings = [None if each.once else manifest.finding(each, target, schema) for each in answer.problems]
        return Judged(answer.source, answer.skipped, answer.note, answer.problems, findings)


_faultless = lru_cache(maxsize=1024)(Judged)  # most objects share a few, which then cost no memory or pickling


class Tally:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.notes: set[str] = set()
        self.moves: list[SureMove] = []
        self.typos: list[SureMove] = []
        self.exemptions: Sequence[Exemption] = ()
        self._checked: Counter[_Row] = Counter()
        self._skipped: Counter[_Row] = Counter()
        self._told: set[tuple[str, bool, tuple[bool, ...]]] = set()

    def add(self, target: str | None, manifest: Manifest, answer: Answer) -> None:
        self.add_judged(target, manifest, Judged.of(target, manifest, answer))

    def add_judged(self, target: str | None, manifest: Manifest, answer: Judged) -> None:
        for problem, finding in zip(answer.problems, answer.findings, strict=True) if answer.problems else ():
            if problem.once:
                # An exempted object does not speak for the others.
                spared = tuple(spares(each, problem.rule, target, manifest) for each in self.exemptions)
                if (problem.message, problem.new, spared) in self._told:
                    continue
                self._told.add((problem.message, problem.new, spared))
            self.findings.append(finding or manifest.finding(problem, target, answer.source or None))
        row = (target or "", manifest.api_version, manifest.kind, answer.source or answer.skipped)
        (self._checked if answer.source else self._skipped)[row] += 1
        if answer.note:
            self.notes.add(answer.note)

    def add_faultless(self, target: str | None, version: str, kind: str, source: str, note: str, count: int) -> None:
        self._checked[target or "", version, kind, source] += count
        if note:
            self.notes.add(note)

    def result(self, files: int, skips: Iterable[Skip]) -> Result:
        findings = merge_repeats(self.findings)
        if not self._checked and not any(finding.fails for finding in findings):
            findings.insert(0, _nothing_checked(bool(self._skipped)))
        skipped = [
            Skip(code="no-schema", target=target or None, api_version=version, kind=kind, reason=reason, count=count)
            for (target, version, kind, reason), count in sorted(self._skipped.items())
        ]
        schemas = [
            SchemaUse(target=target or None, api_version=version, kind=kind, source=source, count=count)
            for (target, version, kind, source), count in sorted(self._checked.items())
        ]
        return Result(
            findings=tuple(findings),
            files=files,
            checked=self._checked.total(),
            skipped=(*skipped, *sorted(set(skips), key=lambda skip: (skip.reason, skip.file or "", repr(skip)))),
            schemas=tuple(schemas),
            notes=tuple(sorted(self.notes)),
        )


def _nothing_checked(found_objects: bool) -> Finding:
    if found_objects:
        message, advice = "No object could be checked.", "Give crdgate the CRDs of the kinds that it skipped."
    else:
        message, advice = "No Kubernetes object was found, so nothing was checked.", "Check the paths that were given."
    return Finding(rule="coverage.nothing-checked", message=message, help=advice)
