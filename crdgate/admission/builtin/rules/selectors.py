"""Labels, selectors and scheduling: tolerations, affinity and topology spread."""

from typing import Any

from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.messages import show
from crdgate.core.findings import FieldPath
from crdgate.core.syntax import names

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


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


def _check_node_term(term: Field) -> None:
    for expression in term["matchExpressions"]:
        _check_term(expression, "In NotIn Exists DoesNotExist Gt Lt", expression.path)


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
    """Checks that a workload's selector matches the labels of its pod template."""
    have = labels.value or {}
    wanted = [(key, "In", [value]) for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", ()):
        wanted.append((term.get("key", ""), term.get("operator", ""), term.get("values", [])))
    if not all(_term_matches(have.get(key), operator, values) for key, operator, values in wanted):
        asked = ", ".join(_describe(*term) for term in wanted)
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


def check_scheduling(spec: Field) -> None:
    check_labels(spec["nodeSelector"])
    for toleration in spec["tolerations"]:
        _check_toleration(toleration)
    if affinity := spec["affinity"]:
        _check_affinity(affinity)
    seen: dict[tuple[str, str], Field] = {}
    for spread in spec["topologySpreadConstraints"]:
        spread.require_fields("maxSkew", "topologyKey")
        if spread["maxSkew"]:
            spread["maxSkew"].at_least(1)
        spread["whenUnsatisfiable"].one_of("DoNotSchedule ScheduleAnyway", required=True)
        pair = (spread["topologyKey"].value, spread["whenUnsatisfiable"].value)
        if pair in seen:
            complaint = "repeats the topologyKey and whenUnsatisfiable of an earlier constraint"
            spread.refuse(complaint, "Remove one of the two.", (*seen[pair].path, "{topologyKey, whenUnsatisfiable}"))
        seen[pair] = spread


def check_node_selector(selector: Field) -> None:
    if selector.given:
        selector["nodeSelectorTerms"].require()
        for term in selector["nodeSelectorTerms"]:
            _check_node_term(term)


def _check_toleration(toleration: Field) -> None:
    key, operator, value, effect = (toleration[name] for name in ("key", "operator", "value", "effect"))
    key.fits_if_set(names.qualified_name)
    effect.one_of("NoSchedule PreferNoSchedule NoExecute")
    operator.one_of("Equal Exists Lt Gt" if operator.may_have_gate(35) else "Equal Exists")
    if operator.value == "Exists":
        if value:
            value.forbid("with the operator Exists", operator.path)
    elif not key:
        operator.refuse("must be Exists when there is no key", "Add a key, or write `operator: Exists`.")
    elif operator.value in (None, "", "Equal"):
        value.fits(names.label_value, operator.path)
    if toleration["tolerationSeconds"].given and effect.value != "NoExecute":
        effect.refuse("must be NoExecute when tolerationSeconds is set", "Change it, or remove tolerationSeconds.")


def _check_affinity(affinity: Field) -> None:
    check_node_selector(affinity["nodeAffinity"][_REQUIRED])
    for preference in affinity["nodeAffinity"][_PREFERRED]:
        _check_weight(preference["weight"])
        _check_node_term(preference["preference"])
    for pods in affinity.present("podAffinity", "podAntiAffinity"):
        for term in pods[_REQUIRED]:
            _check_pod_term(term)
        for preference in pods[_PREFERRED]:
            _check_weight(preference["weight"])
            _check_pod_term(preference["podAffinityTerm"])


def _check_weight(weight: Field) -> None:
    if weight.require("Give a weight from 1 to 100."):
        weight.between(1, 100)


def _check_pod_term(term: Field) -> None:
    term["topologyKey"].must_fit(names.qualified_name)
    check_selector(term["labelSelector"])
    check_selector(term["namespaceSelector"])
