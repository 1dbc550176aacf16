"""ValidatingAdmissionPolicies and their bindings."""

import re

from crdgate.admission.builtin.rules.expressions import ADMISSION, check_expression, record
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_selector
from crdgate.admission.builtin.rules.table import (
    all_of,
    always,
    any_of,
    choice,
    distinct,
    each,
    fits,
    fits_if_set,
    kind,
    struct,
)
from crdgate.admission.builtin.rules.webhooks import check_condition_names, check_rule
from crdgate.cel.typecheck.types import DYN, Type
from crdgate.cel.values import RESERVED
from crdgate.core.syntax import names

_KEPT_TYPES = "bool int uint double string bytes duration timestamp null list map".split()


def _api_version(text: str) -> str | None:
    group, _, version = text.rpartition("/")
    return (names.dns_subdomain(group) if group else None) or names.dns_1035_label(version)


def _identifier(name: str) -> str | None:
    return (
        None if re.fullmatch(r"[_a-zA-Z][_a-zA-Z0-9]*", name) and name not in RESERVED else "must be a CEL identifier"
    )


def _message(text: str) -> str | None:
    return "must be one line of text" if not text.strip() or re.search("[\n\r]", text.strip()) else None


_check_named_rule = struct("", check_rule, resourceNames=all_of(distinct(), each(fits(names.path_segment))))
_check_match = struct(
    matchPolicy=choice("Equivalent Exact"),
    namespaceSelector=check_selector,
    objectSelector=check_selector,
    resourceRules=each(_check_named_rule),
    excludeResourceRules=each(_check_named_rule),
)
_check_policy_fields = struct(
    "matchConstraints",
    any_of("validations", "auditAnnotations"),
    check_condition_names,
    failurePolicy=choice("Fail Ignore"),
    paramKind=struct(
        "apiVersion kind", apiVersion=fits(_api_version), kind=fits(lambda name: names.dns_1035_label(name.lower()))
    ),
    matchConstraints=struct("resourceRules", _check_match),
    variables=each(struct("name", name=fits(_identifier))),
    validations=each(struct(message=fits_if_set(_message), reason=choice("Forbidden Invalid RequestEntityTooLarge"))),
    auditAnnotations=all_of(distinct("key"), each(struct("key", key=fits(names.label_value)), most=20)),
)


def _check_policy(policy: Field, old: Field) -> None:
    spec = policy["spec"]
    _check_policy_fields(spec)
    inputs = ADMISSION | ({"params": DYN} if spec["paramKind"].given else {})
    declared: dict[str, Type] = {}
    known = True

    def check(expression: Field, results: str = "") -> Type | None:
        # Nothing follows from a variable whose type is not known.
        if not known and "variables" in (expression.value or ""):
            return None
        return check_expression(expression, inputs | {"variables": record(**declared)}, results)

    for variable in spec["variables"]:
        result = check(variable["expression"])
        known = known and result is not None
        declared[variable["name"].value or ""] = _as_variable(result or DYN)
    for condition in spec["matchConditions"]:
        check_expression(condition["expression"], inputs, "bool")
    for validation in spec["validations"]:
        check(validation["expression"], "bool")
        if validation["messageExpression"]:
            check(validation["messageExpression"], "string")
    for annotation in spec["auditAnnotations"]:
        check(annotation["valueExpression"], "string null")


def _as_variable(result: Type) -> Type:
    """A variable keeps only a plain type, or a list or map of such."""
    return Type(result.name, tuple(map(_as_variable, result.params))) if result.name in _KEPT_TYPES else DYN


def _check_actions(actions: Field) -> None:
    if {"Deny", "Warn"} <= set(actions.value or ()):
        actions.refuse("may not hold both Deny and Warn", "Keep one of the two.")


def _check_parameters(reference: Field) -> None:
    if bool(reference["name"]) == reference["selector"].given:
        reference.refuse("needs exactly one of name or selector", "Give one of the two.")


_check_binding = struct(
    "policyName validationActions",
    policyName=fits(names.dns_subdomain),
    paramRef=struct(
        "parameterNotFoundAction",
        _check_parameters,
        name=fits(names.path_segment),
        selector=check_selector,
        parameterNotFoundAction=choice("Allow Deny"),
    ),
    matchResources=_check_match,
    validationActions=all_of(distinct(), _check_actions, each(choice("Deny Warn Audit"))),
)

KINDS = {
    "ValidatingAdmissionPolicy": _check_policy,
    "ValidatingAdmissionPolicyBinding": kind(always(spec=_check_binding)),
}
