"""Where and when a pod may be scheduled: tolerations, affinity, topology spread and scheduling gates."""

from collections.abc import Hashable

from crdgate.admission.builtin.rules.feature_gates import if_kept, kept
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_node_selector, check_node_term, check_selector
from crdgate.admission.builtin.rules.table import at_least, between, choice, each, fits, since, struct
from crdgate.admission.messages import show
from crdgate.core.syntax import names

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def check_toleration(toleration: Field) -> None:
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


def check_scheduling_gates(gates: Field) -> None:
    seen: set[Hashable] = set()
    for gate in gates:
        gate["name"].must_fit(names.qualified_name, gate.path)
        gate["name"].unique(seen, gate.path)


def check_spreads(spreads: Field) -> None:
    seen: dict[tuple[str, str], Field] = {}
    for spread in spreads:
        _SPREAD(spread)
        pair = (spread["topologyKey"].value, spread["whenUnsatisfiable"].value)
        if pair in seen:
            complaint = "repeats the topologyKey and whenUnsatisfiable of an earlier constraint"
            spread.refuse(complaint, "Remove one of the two.", (*seen[pair].path, "{topologyKey, whenUnsatisfiable}"))
        seen[pair] = spread
        if kept(spread["minDomains"]).given and pair[1] == "ScheduleAnyway":
            spread["minDomains"].forbid("unless whenUnsatisfiable is DoNotSchedule")


def _check_label_keys(term: Field, overlap: int = 1) -> None:
    """`overlap` is how often the selector may name a key too. The server itself adds each key to a pod's selector."""
    selector = term["labelSelector"]
    for keys in term.present("matchLabelKeys", "mismatchLabelKeys"):
        if keys and not selector.given:
            keys.forbid("without a labelSelector")
        for key in keys:
            key.fits(names.qualified_name)
    selected = [*(selector["matchLabels"].value or ()), *(item["key"].value for item in selector["matchExpressions"])]
    for key in term["matchLabelKeys"]:
        if selected.count(key.value) > overlap:
            named = (*term.path, key.path[-1]) if overlap else None
            key.refuse(f"is {show(key.value)}, which labelSelector has too", "Remove one of the two.", named)
        elif key.value in (term["mismatchLabelKeys"].value or ()):
            key.refuse(f"is {show(key.value)}, which mismatchLabelKeys has too", "Remove one of the two.")


def _check_namespace(name: Field) -> None:
    name.fits(names.dns_label, (*name.path[:-2], "namespace"))


_SPREAD = struct(
    "maxSkew topologyKey whenUnsatisfiable",
    since(27, lambda spread: _check_label_keys(spread, overlap=int(spread.since(34)))),
    maxSkew=at_least(1),
    whenUnsatisfiable=choice("DoNotSchedule ScheduleAnyway"),
    minDomains=if_kept(at_least(1)),
    nodeAffinityPolicy=if_kept(choice("Honor Ignore")),
    nodeTaintsPolicy=if_kept(choice("Honor Ignore")),
    labelSelector=since(27, check_selector),
)
_POD_TERM = struct(
    "topologyKey",
    since(31, _check_label_keys),
    topologyKey=fits(names.qualified_name),
    labelSelector=check_selector,
    namespaceSelector=check_selector,
    namespaces=each(_check_namespace),
)
_WEIGHT = between(1, 100)
_PREFERRED_PODS = struct("weight", lambda preference: _POD_TERM(preference["podAffinityTerm"]), weight=_WEIGHT)
_PREFERRED_NODES = struct("weight", weight=_WEIGHT, preference=check_node_term)
_POD_AFFINITY = struct("", **{REQUIRED: each(_POD_TERM), _PREFERRED: each(_PREFERRED_PODS)})
check_affinity = struct(
    nodeAffinity=struct("", **{REQUIRED: check_node_selector, _PREFERRED: each(_PREFERRED_NODES)}),
    podAffinity=_POD_AFFINITY,
    podAntiAffinity=_POD_AFFINITY,
)
