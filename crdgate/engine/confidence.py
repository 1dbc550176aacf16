"""What crdgate cannot be sure of fails nothing: a value that only the cluster knows, a schema that is not pinned."""

import re

from crdgate.admission.api_server import Answer
from crdgate.core.findings import FieldPath, Problem
from crdgate.source.objects import ABSENT, Manifest, value_at

_VARIABLE = re.compile(r"\$\{[A-Za-z_][^}]*\}|\$\([A-Z_]+\)|\$[A-Z][A-Z_]+")
_UNPINNED_SCHEMA = "This schema is from {source}, which may not be the version that the cluster runs."
_UNPINNED_APP = "It was rendered from a version or from values that the cluster may not have."
_PARTIAL = "No kustomization uses this file, so it may be a patch."
_UNFILLED = "Nothing in the repository fills in this variable; some other tool may."


def with_confidence(manifest: Manifest, problems: list[Problem], answer: Answer) -> list[Problem]:
    """Drops the problems that rest on an unknown value, and makes warnings of the errors that may be wrong."""
    for path, text in manifest.unknown.items():
        problems = [each for each in problems if not _depends_on(each, path, text)]
    return [each.uncertain(why) if (why := _why_uncertain(each, manifest, answer)) else each for each in problems]


def _depends_on(problem: Problem, unknown: FieldPath, text: str) -> bool:
    if problem.check == "coverage":
        return False
    if problem.rule == "admission.unknown-field":
        return "${" in str(problem.path[-1])
    shared = min(len(unknown), len(problem.path))
    return unknown[:shared] == problem.path[:shared] or bool(text and text in problem.message)  # it quotes the value


def _why_uncertain(problem: Problem, manifest: Manifest, answer: Answer) -> str:
    if problem.severity != "error":
        return ""
    if answer.stale and not problem.rule.startswith("policy."):
        return _UNPINNED_SCHEMA.format(source=answer.source)
    app, value = manifest.app, value_at(manifest.value, problem.path)
    if app and not app.pinned:
        return _UNPINNED_APP
    if app and app.partial and (value is ABSENT or _concerns_the_whole(problem)):
        return _PARTIAL
    may_be_filled = (app is None or app.is_root) and problem.rule != "admission.unknown-field" and type(value) is str
    return _UNFILLED if may_be_filled and _VARIABLE.search(value) else ""


def _concerns_the_whole(problem: Problem) -> bool:
    is_directive = bool(problem.path) and str(problem.path[-1]).startswith("$")
    return is_directive or problem.rule not in ("admission.unknown-field", "admission.schema")
