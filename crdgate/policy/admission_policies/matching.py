"""Whether a policy's matchConstraints, or a binding's matchResources, take in a request."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from crdgate.core.fields import items, mapping, text
from crdgate.policy.admission_policies.doubt import Doubt, peek
from crdgate.policy.admission_policies.request import Request

Maybe = bool | Doubt


class Match(NamedTuple):
    version: str
    doubt: Doubt | None  # it may not match after all


def match(criteria: dict[str, Any], request: Request, namespace: Callable[[], Any]) -> Match | None:
    """`namespace` gives the request's Namespace."""
    is_exact = criteria.get("matchPolicy") == "Exact"
    found: Match | None = Match(request.version, None)
    if rules := items(criteria, "resourceRules"):
        found = _match_rules(rules, request, is_exact)
    if found is None:
        return None
    excluded = _match_rules(items(criteria, "excludeResourceRules"), request, is_exact)
    answers: list[Maybe] = [found.doubt or True, excluded is None or excluded.doubt or False]
    if selector := mapping(criteria, "objectSelector"):
        answers.append(_any(selects(selector, each) for each in (request.object, request.old) if each is not None))
    if (selector := mapping(criteria, "namespaceSelector")) and request.namespace:
        answers.append(selects(selector, request.object if request.is_namespace else namespace()))
    answer = _all(answers)
    return Match(found.version, answer if isinstance(answer, Doubt) else None) if answer else None


def selects(selector: dict[str, Any], value: Any) -> Maybe:
    wanted = [(key, "In", [label]) for key, label in mapping(selector, "matchLabels").items()]
    wanted += [
        (text(each, "key"), text(each, "operator"), items(each, "values"))
        for each in items(selector, "matchExpressions")
    ]
    return _all(_meets(peek(value, "metadata", "labels", key), operator, values) for key, operator, values in wanted)


def _meets(label: Any, operator: str, values: list[Any]) -> Maybe:
    if isinstance(label, Doubt):
        return label
    if operator in ("Exists", "DoesNotExist"):
        return (label is not None) == (operator == "Exists")
    return (label is not None and label in values) == (operator == "In")


def _match_rules(rules: list[Any], request: Request, is_exact: bool) -> Match | None:
    fitting = [(items(rule, "apiVersions"), answer) for rule in rules if (answer := _fits(rule, request))]
    if not fitting:
        return None
    matches = [(request.version, answer) for versions, answer in fitting if _has(versions, request.version)]
    if not is_exact:
        matches += [(v, answer) for versions, answer in fitting for v in request.other_versions if _has(versions, v)]
    if not matches:
        return None
    answer = _any(answer for _, answer in matches)
    return Match(matches[0][0], answer if isinstance(answer, Doubt) else None)


def _fits(rule: Any, request: Request) -> Maybe:
    """Everything but the version."""
    if not _has(items(rule, "apiGroups"), request.group) or not _has(items(rule, "operations"), request.operation):
        return False
    if text(rule, "scope") == ("Cluster" if request.subject.namespaced else "Namespaced"):
        return False
    resources = [each.removesuffix("/*") for each in items(rule, "resources") if type(each) is str]
    kind = request.kind.lower()
    plurals = [request.subject.plural] if request.subject.plural else [f"{kind}s", f"{kind}es", f"{kind[:-1]}ies", kind]
    if not any(_has(resources, plural) for plural in plurals):
        return False
    if names := items(rule, "resourceNames"):
        return request.name if isinstance(request.name, Doubt) else request.name in names
    return True


def _has(listed: list[Any], value: str) -> bool:
    return value in listed or "*" in listed


def _all(answers: Iterable[Maybe]) -> Maybe:
    open_answers = [each for each in answers if each is not True]
    return False not in open_answers and next(iter(open_answers), True)


def _any(answers: Iterable[Maybe]) -> Maybe:
    open_answers = [each for each in answers if each is not False]
    return True in open_answers or next(iter(open_answers), False)
