"""Tells new findings from those that the baseline had too."""

import dataclasses
import json
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

from crdgate.admission.api_server import Admission
from crdgate.core.fields import ABSENT, value_at
from crdgate.core.findings import Finding, Problem
from crdgate.schemas.model import Schema
from crdgate.source.objects import Manifest

_NEVER_INHERITED = "render.unavailable"  # it is the machine that lacks a program


def inherit_problems(
    manifest: Manifest, admission: Admission, earlier: Manifest, earlier_admission: Admission
) -> list[Problem]:
    """It is the same problem if rule, field (list items by key) and offending value are, wherever the line moved."""
    if (
        manifest.value is earlier.value
        and admission.schema is earlier_admission.schema
        and admission.problems == earlier_admission.problems
    ):
        return [dataclasses.replace(problem, new=False) for problem in admission.problems]
    now_fails = admission.is_strict and not earlier_admission.is_strict  # an unknown field that used to be dropped
    had = Counter(
        _problem_key(problem, earlier, earlier_admission.schema)
        for problem in earlier_admission.problems
        if not (now_fails and problem.rule == "admission.unknown-field")
    )
    return [
        dataclasses.replace(problem, new=False)
        if _take(had, _problem_key(problem, manifest, admission.schema))
        else problem
        for problem in admission.problems
    ]


def inherit_findings(findings: Iterable[Finding], earlier: Iterable[Finding]) -> list[Finding]:
    """For findings about files. One is the same wherever its line moved."""
    had = Counter(_finding_key(finding) for finding in earlier if finding.rule != _NEVER_INHERITED)
    return [
        dataclasses.replace(finding, new=False) if _take(had, _finding_key(finding)) else finding
        for finding in findings
    ]


def _take(had: Counter[Hashable], key: Hashable) -> bool:
    had[key] -= 1
    return had[key] >= 0


def lost_coverage(admission: Admission, earlier: Admission) -> list[Problem]:
    """The problems of an object that the baseline checked and this commit does not. Empty for any other."""
    if not (admission.skipped and earlier.source and earlier.schema) or earlier.unpinned:
        return []
    message = f"The baseline checked this object against {earlier.source}. Now it is not checked: {admission.skipped}."
    lost = Problem("coverage.lost", ("kind",), message, "Restore its CRD, or name another source for it.")
    return [lost, *(problem for problem in admission.problems if problem.rule != "coverage.no-schema")]


def _problem_key(problem: Problem, manifest: Manifest, schema: Schema | None) -> Hashable:
    value: Any = manifest.value
    steps: list[Any] = []
    for step in problem.path:
        value = value_at(value, (step,))
        if isinstance(step, int):
            keys = (schema and schema.list_keys) or ["name"]
            steps.append([value.get(key) for key in keys] if type(value) is dict else None)
        else:
            steps.append(step)
        schema = schema and schema.child(step)
    offending = [] if value is ABSENT else [value]
    # A CEL rule's help quotes it. A policy's message holds what else it compared: the old value, another field.
    which_rule = problem.help if problem.rule == "admission.cel" else ""
    if problem.rule.startswith("policy."):
        which_rule = re.sub(r"\[\d+\]", "", problem.message)
    return problem.rule, which_rule, problem.severity, json.dumps([steps, offending], sort_keys=True)


def _finding_key(finding: Finding) -> Hashable:
    frame, line = finding.frame, finding.line
    by_line = finding.rule.startswith("yaml.")  # their messages may hold line numbers
    text = frame.lines[line - frame.first_line].strip() if frame and line and by_line else finding.message
    place = (finding.kind, finding.namespace, finding.name) if finding.name else finding.file
    return finding.rule, finding.severity, finding.target, place, text
