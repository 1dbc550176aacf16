"""Where a pod may run: tolerations, affinity and topology spread."""

from crdgate.admission import names
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_labels, check_node_term, check_selector

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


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
            check_node_term(term)


def _check_toleration(toleration: Field) -> None:
    key, operator, value, effect = (toleration[name] for name in ("key", "operator", "value", "effect"))
    key.fits_if_set(names.qualified_name)
    effect.one_of("NoSchedule PreferNoSchedule NoExecute")
    operator.one_of("Equal Exists Lt Gt" if operator.since(35) else "Equal Exists")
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
        check_node_term(preference["preference"])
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
