"""Labels and annotations, and the selectors of labels and nodes."""

from typing import Any

from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.messages import show
from crdgate.admission.metadata import check_metadata
from crdgate.core.findings import FieldPath
from crdgate.core.syntax import names


def check_labels(labels: Field, named: FieldPath | None = None) -> None:
    for key, value in (labels.value or {}).items():
        if fault := names.qualified_name(key):
            labels[key].refuse(f"has a key that {fault}", "Rename the label.", named or labels.path)
        if fault := names.label_value(value):
            labels[key].refuse(f"is {show(value)}, but {fault}", "Change the value.", named or labels.path)


def check_annotations(annotations: Field, named: FieldPath | None = None) -> None:
    """Checks the annotations of a template."""
    for refusal in check_metadata({"annotations": annotations.value}, annotations.path[:-1]):
        refused = Field(None, refusal.path, annotations.context)
        refused.refuse(refusal.complaint, refusal.help, named or annotations.path)


def check_template_metadata(metadata: Field) -> None:
    """The template of a claim may have only labels and annotations."""
    for name, value in metadata.entries():
        if name == "labels":
            check_labels(value)
        elif name == "annotations":
            check_annotations(value)
        elif value:
            value.forbid("in the template of a claim")


def check_selector(selector: Field, named: FieldPath | None = None) -> None:
    if not selector:
        return
    base = named or selector.path
    check_labels(selector["matchLabels"], (*base, "matchLabels"))
    for term in selector["matchExpressions"]:
        _check_term(term, "In NotIn Exists DoesNotExist", (*base, *term.path[-2:]), selector.since(27))


def _check_term(term: Field, operators: str, base: FieldPath, label_values: bool) -> None:
    term["key"].must_fit(names.qualified_name, (*base, "key"))
    term["operator"].one_of(operators, (*base, "operator"), required=True)
    operator, values, named = term["operator"].value, term["values"], (*base, "values")
    if operator in ("In", "NotIn"):
        values.require(f"List the values for {operator}, or use Exists.", named)
    elif operator in ("Exists", "DoesNotExist") and values:
        values.forbid(f"with the operator {operator}", named)
    elif operator in ("Gt", "Lt") and len(values) != 1:
        values.refuse(f"must hold exactly one value with the operator {operator}", "Give one number.", named)
    if label_values:
        for value in values:
            value.fits(names.label_value, (*named, value.path[-1]))


def selects(selector: dict[str, Any], labels: dict[str, str]) -> bool:
    return all(_term_matches(labels.get(key), operator, values) for key, operator, values in _terms(selector))


def _terms(selector: dict[str, Any]) -> list[tuple[str, str, list[str]]]:
    terms = [(key, "In", [value]) for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", ()):
        terms.append((term.get("key", ""), term.get("operator", ""), term.get("values", [])))
    return terms


def check_selects(selector: dict[str, Any], labels: Field) -> None:
    """Checks that a workload's selector matches the labels of its pod template."""
    have = labels.value or {}
    if not selects(selector, have):
        asked = ", ".join(_describe(*term) for term in _terms(selector))
        found = ", ".join(f"{key}={value}" for key, value in have.items())
        complaint = f"do not match the selector: it asks for {show(asked, 400)}, and the pods have {show(found, 400)}"
        labels.refuse(complaint, "Give the template every label that the selector asks for.")


def _term_matches(value: str | None, operator: str, values: list[str]) -> bool:
    results = {"In": value in values, "NotIn": value not in values, "Exists": value is not None}
    return value is None if operator == "DoesNotExist" else results.get(operator, True)


def _describe(key: str, operator: str, values: list[str]) -> str:
    if operator == "In" and len(values) == 1:
        return f"{key}={values[0]}"
    return f"{key} {operator} ({', '.join(values)})" if values else f"{key} {operator}"


def check_node_selector(selector: Field) -> None:
    if selector.given:
        selector["nodeSelectorTerms"].require()
        for term in selector["nodeSelectorTerms"]:
            check_node_term(term, label_values=selector.since(33))


def check_node_term(term: Field, label_values: bool = False) -> None:
    for expression in term["matchExpressions"]:
        _check_term(expression, "In NotIn Exists DoesNotExist Gt Lt", expression.path, label_values)
    for expression in term["matchFields"]:
        expression["key"].one_of("metadata.name", required=True)
        expression["operator"].one_of("In NotIn", required=True)
        if len(expression["values"]) != 1:
            expression["values"].refuse("must hold exactly one value", "Give each node's name a term of its own.")
        for name in expression["values"]:
            name.fits(names.dns_subdomain)
