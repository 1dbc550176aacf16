"""What crdgate cannot be sure of fails nothing: a value that only the cluster knows, a schema that may be stale."""

import re
from collections.abc import Iterator

from crdgate.admission.cluster import Answer
from crdgate.findings import FieldPath, Problem, format_path
from crdgate.objects import ABSENT, Manifest, value_at
from crdgate.render.model import Rendered

_VARIABLE = re.compile(r"\$\{[A-Za-z_][^}]*\}|\$\([A-Z_]+\)|\$[A-Z][A-Z_]+")
_STALE = "This schema is from {source}, which may not be the version that the cluster runs."
_UNPINNED = "It was rendered from a version or from values that the cluster may not have."
_PARTIAL = "No kustomization uses this file, so it may be a patch."
_UNFILLED = "Nothing in the repository fills in this variable; some other tool may."


def allow_for_doubt(manifest: Manifest, answer: Answer, part: Rendered | None) -> list[Problem]:
    problems = list(_around_unknowns(manifest, answer.problems)) if manifest.unknown else answer.problems
    return [_softened(each, _doubt(each, manifest, answer, part)) for each in problems]


def _around_unknowns(manifest: Manifest, problems: list[Problem]) -> Iterator[Problem]:
    for problem in problems:
        if not any(_depends_on(problem, path, text) for path, text in manifest.unknown.items()):
            yield problem
    for path, text in manifest.unknown.items():
        if text:
            message = f"Only the cluster knows the value of {text}, so what depends on it was not checked."
            advice = f"It is used in {format_path(path)}. To have it checked, keep its value in the repository."
            yield Problem("coverage.unresolved", path, message, advice, "warning", once=True)


def _depends_on(problem: Problem, unknown: FieldPath, text: str) -> bool:
    if problem.rule == "admission.unknown-field":
        return "${" in str(problem.path[-1])
    shared = min(len(unknown), len(problem.path))
    return unknown[:shared] == problem.path[:shared] or bool(text and text in problem.message)


def _doubt(problem: Problem, manifest: Manifest, answer: Answer, part: Rendered | None) -> str:
    if problem.severity != "error":
        return ""
    if answer.stale and not problem.rule.startswith("policy."):
        return _STALE.format(source=answer.source)
    if part is None:
        return ""
    if not part.pinned:
        return _UNPINNED
    value = value_at(manifest.value, problem.path)
    if part.partial and (value is ABSENT or _concerns_the_whole(problem)):
        return _PARTIAL
    unfilled = part.is_root and problem.rule != "admission.unknown-field" and type(value) is str
    return _UNFILLED if unfilled and _VARIABLE.search(value) else ""


def _concerns_the_whole(problem: Problem) -> bool:
    is_directive = bool(problem.path) and str(problem.path[-1]).startswith("$")
    return is_directive or problem.rule not in ("admission.unknown-field", "admission.schema")


def _softened(problem: Problem, doubt: str) -> Problem:
    return problem.uncertain(doubt) if doubt else problem
