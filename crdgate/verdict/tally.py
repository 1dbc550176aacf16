"""Gathers the answers for all objects into a result."""

from collections import Counter
from collections.abc import Iterable

from crdgate.admission.cluster import Answer
from crdgate.findings import Finding, Result, SchemaUse, Skip
from crdgate.objects import Manifest

_Row = tuple[str, str, str, str]  # target, apiVersion, kind, and the schema's source or the reason for a skip


class Tally:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self._checked: Counter[_Row] = Counter()
        self._skipped: Counter[_Row] = Counter()
        self._notes: set[str] = set()

    def add(self, target: str | None, manifest: Manifest, answer: Answer) -> None:
        row = (target or "", manifest.api_version, manifest.kind, answer.source or answer.skipped)
        for problem in answer.problems:
            # Why a kind is skipped is said once, not for each of its objects.
            if not (row in self._skipped and problem.severity == "warning" and problem.path == ("kind",)):
                self.findings.append(manifest.finding(problem, target))
        (self._checked if answer.source else self._skipped)[row] += 1
        if answer.note:
            self._notes.add(answer.note)

    def result(self, files: int, skips: Iterable[Skip]) -> Result:
        findings = set(self.findings)
        if not self._checked and not any(finding.fails for finding in findings):
            findings.add(_nothing_checked(bool(self._skipped)))
        skipped = [
            Skip(target=target or None, api_version=version, kind=kind, reason=reason, count=count)
            for (target, version, kind, reason), count in sorted(self._skipped.items())
        ]
        schemas = [
            SchemaUse(target=target or None, api_version=version, kind=kind, source=source, count=count)
            for (target, version, kind, source), count in sorted(self._checked.items())
        ]
        return Result(
            findings=tuple(sorted(findings, key=Finding.sort_key)),
            files=files,
            checked=self._checked.total(),
            skipped=(*skipped, *skips),
            schemas=tuple(schemas),
            notes=tuple(sorted(self._notes)),
        )


def _nothing_checked(found_objects: bool) -> Finding:
    if found_objects:
        message, advice = "No object could be checked.", "Give crdgate the CRDs of the kinds that it skipped."
    else:
        message, advice = "No Kubernetes object was found, so nothing was checked.", "Check the paths that were given."
    return Finding(rule="coverage.nothing-checked", message=message, help=advice)
