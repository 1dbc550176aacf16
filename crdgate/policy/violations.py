"""From what the forms found in one object to problems: how sure each is, and how it is put."""

from __future__ import annotations

from datetime import date

from crdgate.admission.problems import sentence, without_secret_keys
from crdgate.core.findings import Problem, format_path
from crdgate.policy.forms.base import NAMESPACE, NAMESPACE_UNKNOWN, CaseInput, PathsForm, Violation
from crdgate.policy.forms.fields import ControllerOwned, Immutable
from crdgate.policy.model import Case, PackRule
from crdgate.policy.paths import Pattern, overlaps
from crdgate.policy.subject import Neighbours, Subject, is_secret


def judge(subject: Subject, cases: list[tuple[PackRule, Case]], neighbours: Neighbours, today: date) -> list[Problem]:
    found = [
        (rule, case, breach)
        for rule, case in cases
        for breach in case.form.check(CaseInput(subject, neighbours, case.conditions))
    ]
    if not found:
        return []
    # One cause, one finding: a refused change says more than that the controller owns the field.
    changed = [breach.path for _, case, breach in found if isinstance(case.form, Immutable)]
    problems = [
        _unresolved(subject, rule, breach) if breach.unresolved else _problem(subject, rule, case, breach, today)
        for rule, case, breach in found
        if not (isinstance(case.form, ControllerOwned) and any(overlaps(path, breach.path) for path in changed))
    ]
    return list(dict.fromkeys(map(without_secret_keys, problems) if is_secret(subject) else problems))


def _problem(subject: Subject, rule: PackRule, case: Case, breach: Violation, today: date) -> Problem:
    message = sentence(breach.facts, case.message).strip()
    if case.severity == "warning":
        return Problem(rule.full_id, breach.path, message, case.help, "warning")
    doubt = "" if breach.only_warns else breach.doubt or _doubt(subject, case, breach)
    if doubt or breach.only_warns:
        return Problem(rule.full_id, breach.path, message, case.help).uncertain(doubt)
    if rule.enforce_from and today < rule.enforce_from:
        message = sentence(message, f"This will be an error from {rule.enforce_from}.")
        return Problem(rule.full_id, breach.path, message, case.help, "warning", downgrade="not-yet-enforced")
    return Problem(rule.full_id, breach.path, message, case.help)


def _doubt(subject: Subject, case: Case, breach: Violation) -> str:
    tested = [condition.pattern for condition in case.conditions]
    patterns = list(tested)
    if isinstance(case.form, PathsForm):  # its other paths have no part in this breach
        patterns.append(breach.path)
        tested.append(breach.path)
    else:
        patterns += (pattern for field in case.form.fields() for pattern in field.patterns if pattern)
    read = [_in_item_of(breach, pattern) for pattern in patterns]
    if subject.namespaced and subject.namespace is None and (case.match.wanted("namespace") or NAMESPACE in tested):
        return NAMESPACE_UNKNOWN
    for path in subject.manifest.unknown:
        if path != NAMESPACE and any(overlaps(pattern, path) for pattern in read):
            return f"This depends on {format_path(path)}, whose value only the cluster knows, so it only warns."
    return ""


def _in_item_of(breach: Violation, pattern: Pattern) -> Pattern:
    """Narrows wildcards to the item at fault: a variable in another item casts no doubt on this one."""
    shared = max(n for n in range(min(len(pattern), len(breach.path)) + 1) if overlaps(pattern[:n], breach.path))
    return (*breach.path[:shared], *pattern[shared:])


def _unresolved(subject: Subject, rule: PackRule, breach: Violation) -> Problem:
    message = f"{rule.full_id} could not be evaluated, so it was not checked: {breach.facts}."
    advice = (
        f"Mend the rule at {rule.location.file}:{rule.location.line}. "
        "Test an optional field with has(), and remember that oldObject is null on a creation."
    )
    if subject.namespaced and subject.namespace is None and "namespace" in breach.facts:
        advice = "Its namespace is only set at apply time. Set it in the manifest or its kustomization."
    return Problem("coverage.unresolved", breach.path, message, advice, "warning", once=True)
