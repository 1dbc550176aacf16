"""Labels, and the selectors that pick pods and nodes by them."""

from typing import Any

from crdgate.admission import names
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.words import show
from crdgate.core.findings import FieldPath


def check_labels(labels: Field, named: FieldPath | None = None) -> None:
    for key, value in (labels.value or {}).items():
        if fault := names.qualified_name(key):
            labels[key].refuse(f"has a key that {fault}", "Rename the label.", named or labels.path)
        if fault := names.label_value(value):
            labels[key].refuse(f"is {show(value)}, but {fault}", "Change the value.", named or labels.path)


def check_selector(selector: Field, named: FieldPath | None = None) -> None:
    if not selector:
        return
    base = named or selector.path
    check_labels(selector["matchLabels"], (*base, "matchLabels"))
    for term in selector["matchExpressions"]:
        _check_term(term, "In NotIn Exists DoesNotExist", (*base, *term.path[-2:]))


def check_node_term(term: Field) -> None:
    for each in term["matchExpressions"]:
        _check_term(each, "In NotIn Exists DoesNotExist Gt Lt", each.path)


def _check_term(term: Field, operators: str, base: FieldPath) -> None:
    term["key"].must_fit(names.qualified_name, (*base, "key"))
    term["operator"].one_of(operators, (*base, "operator"), required=True)
    operator, values, named = term["operator"].value, term["values"], (*base, "values")
    if operator in ("In", "NotIn"):
        values.require(f"List the values for {operator}, or use Exists.", named)
    elif operator in ("Exists", "DoesNotExist") and values:
        values.forbid(f"with the operator {operator}", named)
    elif operator in ("Gt", "Lt") and len(values) != 1:
        values.refuse(f"must hold exactly one value with the operator {operator}", "Give one number.", named)


def check_selects(selector: dict[str, Any], labels: Field) -> None:
    """A workload's selector must pick the pods that its template makes."""
    have = labels.value or {}
    wanted = [(key, "In", [value]) for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", ()):
        wanted.append((term.get("key", ""), term.get("operator", ""), term.get("values", [])))
    if not all(_holds(have.get(key), operator, values) for key, operator, values in wanted):
        asked = ", ".join(_describe(*term) for term in wanted)
        found = ", ".join(f"{key}={value}" for key, value in have.items())
        complaint = f"do not match the selector: it asks for {show(asked, 400)}, and the pods have {show(found, 400)}"
        labels.refuse(complaint, "Give the template every label that the selector asks for.")


def _holds(value: str | None, operator: str, values: list[str]) -> bool:
    verdicts = {"In": value in values, "NotIn": value not in values, "Exists": value is not None}
    return value is None if operator == "DoesNotExist" else verdicts.get(operator, True)


def _describe(key: str, operator: str, values: list[str]) -> str:
    if operator == "In" and len(values) == 1:
        return f"{key}={values[0]}"
    return f"{key} {operator} ({', '.join(values)})" if values else f"{key} {operator}"
