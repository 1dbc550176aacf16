"""ResourceQuotas and LimitRanges."""

from itertools import combinations

from crdgate.admission.builtin.rules.changes import refuse_change
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.table import distinct
from crdgate.admission.builtin.rules.values import amount, check_not_negative
from crdgate.core.syntax import names
from crdgate.core.words import listing

_COMPUTE = [f"{side}{name}" for side in ("", "requests.", "limits.") for name in ("cpu", "memory")]
_COUNTS = (
    "pods resourcequotas services replicationcontrollers secrets configmaps persistentvolumeclaims "
    "services.nodeports services.loadbalancers"
).split()
_STORAGE = ["requests.storage", "ephemeral-storage", "requests.ephemeral-storage", "limits.ephemeral-storage"]
# The standard resources that a quota with each scope may limit.
_SCOPES = {
    "BestEffort": ["pods"],
    **{
        name: ["pods", *_COMPUTE]
        for name in ("NotBestEffort", "Terminating", "NotTerminating", "CrossNamespacePodAffinity", "PriorityClass")
    },
    "VolumeAttributesClass": ["persistentvolumeclaims", "requests.storage"],
}
_ASCENDING = ("min", "defaultRequest", "default", "max")


def _is_standard(name: str) -> bool:
    return name in (*_COMPUTE, *_COUNTS, *_STORAGE) or name.startswith(("hugepages-", "requests.hugepages-"))


def _is_native(name: str) -> bool:
    return "/" not in name or "kubernetes.io/" in name


def _quota_resource_name(name: str) -> str | None:
    if "/" in name or _is_standard(name):
        return names.qualified_name(name)
    return "must be a standard resource, such as requests.cpu or pods, or have a prefix, as in count/jobs.batch"


def container_resource_name(name: str) -> str | None:
    if "/" not in name and name not in ("cpu", "memory", "ephemeral-storage") and not name.startswith("hugepages-"):
        return "must be cpu, memory, ephemeral-storage, or a name with a domain"
    if not _is_native(name) and name.startswith("requests."):
        return "may not start with 'requests.'"
    return names.qualified_name(name)


def _check_name(name: str, quantity: Field, rule: names.NameRule) -> None:
    if fault := rule(name):
        quantity.refuse(f"has a name that {fault}", "Rename it.")


def _check_quota(quota: Field, old: Field) -> None:
    spec = quota["spec"]
    for name, quantity in spec["hard"].entries():
        _check_name(name, quantity, _quota_resource_name)
        check_not_negative(quantity)
        counted = name in _COUNTS or not (_is_native(name) or name.startswith("requests."))
        if counted and (amount(quantity.value) or 0) % 1000:
            quantity.refuse(f"must be a whole number, not {quantity.value}", "Round it.")
    terms = spec["scopeSelector"]["matchExpressions"]
    _check_scopes(spec["scopes"], list(spec["scopes"]), spec["hard"])
    _check_scopes(terms, [term["scopeName"] for term in terms], spec["hard"])
    for term in terms:
        operator, named = term["operator"], (*terms.path, "values")
        has_values = term["scopeName"].value in ("PriorityClass", "VolumeAttributesClass")
        operator.one_of("In NotIn Exists DoesNotExist" if has_values else "Exists", (*terms.path, "operator"), True)
        if operator.value in ("In", "NotIn"):
            term["values"].require(named=named)
        elif term["values"]:
            term["values"].forbid(f"with the operator {operator.value}", named)
    if old and set(spec["scopes"].value or ()) != set(old["spec"]["scopes"].value or ()):
        refuse_change(spec["scopes"])


def _check_scopes(at: Field, scopes: list[Field], hard: Field) -> None:
    for scope in scopes:
        scope.one_of(" ".join(_SCOPES), at.path, required=True)
        allowed = _SCOPES.get(scope.value)
        if allowed and (others := [name for name, _ in hard.entries() if _is_standard(name) and name not in allowed]):
            complaint = f"is {scope.value}, which does not apply to {listing(others)}"
            scope.refuse(complaint, "Move those limits to a quota without this scope.", at.path)
        if any(other.value == f"Not{scope.value}" for other in scopes):
            at.refuse(f"may not hold both {scope.value} and Not{scope.value}", "Keep one of the two.")


def _check_limit_range(obj: Field, old: Field) -> None:
    limits = obj["spec"]["limits"]
    distinct("type")(limits)
    for limit in limits:
        kind = limit["type"].value or ""
        if "/" in kind:
            limit["type"].fits(names.qualified_name)
        else:
            limit["type"].one_of("Container Pod PersistentVolumeClaim", required=True)
        for default in limit.present("default", "defaultRequest") if kind == "Pod" else ():
            if default:
                default.forbid("when the type is Pod")
        if kind == "PersistentVolumeClaim" and not (limit["min"]["storage"].given or limit["max"]["storage"].given):
            limit.refuse("needs min.storage or max.storage", "Add one or both.", (*limit.path, "limits"))
        parts = limit.present(*_ASCENDING, "maxLimitRequestRatio")
        for name, quantity in {name: entry for part in parts for name, entry in part.entries()}.items():
            if kind in ("Pod", "Container"):
                _check_name(name, quantity, container_resource_name)
            elif name != "storage":
                _check_name(name, quantity, _quota_resource_name)
            _check_bounds(limit, name)


def _check_bounds(limit: Field, name: str) -> None:
    found = {part: value for part in _ASCENDING if (value := amount(limit[part][name].value)) is not None}
    # A default is copied from max, and defaultRequest from that, so the cause is in the earliest pair.
    for low, high in sorted(combinations(found, 2), key=lambda pair: ("defaultRequest" in pair, "default" in pair)):
        if found[low] > found[high]:
            at = limit[high if low == "min" and high != "max" else low][name]
            at.refuse(f"is out of order: {low} is above {high}", "Keep min, defaultRequest, default and max ascending.")
            return
    exact = not _is_native(name) or name.startswith("hugepages-")
    if exact and len({found[part] for part in ("default", "defaultRequest") if part in found}) > 1:
        limit["defaultRequest"][name].refuse(
            "must equal the default, as it cannot be overcommitted", "Make them equal."
        )
    ratio = limit["maxLimitRequestRatio"][name]
    if (times := amount(ratio.value)) is not None:
        if times < 1000:
            ratio.refuse(f"must be at least 1, not {ratio.value}", "Raise it.")
        elif "max" in found and found.get("min", 0) > 0 and times * found["min"] > 1000 * found["max"]:
            ratio.refuse(f"is {ratio.value}, which is more than max divided by min", "Lower it.")


KINDS = {"ResourceQuota": _check_quota, "LimitRange": _check_limit_range}
