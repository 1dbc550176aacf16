"""The requests, limits and resource claims of containers and pods."""

from collections.abc import Hashable
from typing import Any

from crdgate.admission.builtin.rules.feature_gates import kept
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.quotas import container_resource_name
from crdgate.admission.builtin.rules.values import amount
from crdgate.admission.messages import show
from crdgate.core.findings import FieldPath
from crdgate.core.syntax import names

_HUGE_PAGES = "hugepages-"
_LARGEST = 10**30
_ORDINARY = frozenset(("cpu", "memory", "ephemeral-storage"))


def check_resources(resources: Field, pod: Field) -> None:
    limits, requests = resources["limits"], resources["requests"]
    check_amounts(resources, limits, requests)
    for name, request in requests.entries():
        limit = limits[name]
        must_equal_limit = name.startswith(_HUGE_PAGES) or _is_extended(name)
        if not limit.given:
            if must_equal_limit:
                request.refuse("needs a limit of the same amount", f"Add {name} to `limits`.", limits.path)
            continue
        requested, most = _amount(request), _amount(limit)
        if requested != most if must_equal_limit else requested > most:
            relation = "must equal" if must_equal_limit else "may not be above"
            complaint = f"is {request.value}, but {relation} its limit of {limit.value}"
            request.refuse(complaint, "Change the request or the limit.", requests.path)
    if claims := kept(resources["claims"]):
        _check_claims(claims, pod)


def check_amounts(parent: Field, *lists: Field) -> None:
    """Checks the names and quantities in lists of resources."""
    # A pod's limit is also its request, and is one fault.
    found = {(name, quantity.value): quantity for amounts in reversed(lists) for name, quantity in amounts.entries()}
    for (name, _), quantity in found.items():
        if str(quantity.value).startswith("-") and _amount(quantity) < 0:
            quantity.refuse("may not be negative", "Use an amount of 0 or more.")
        elif name not in _ORDINARY:
            _check_special(name, quantity)
    used = {name for name, _ in found}
    if used.isdisjoint(("cpu", "memory")) and any(name.startswith(_HUGE_PAGES) for name in used):
        parent.refuse("may have huge pages only together with cpu or memory", "Add an amount of cpu or memory.")


def _check_special(name: str, quantity: Field) -> None:
    if fault := container_resource_name(name):
        quantity.refuse(f"has a name that {fault}", "Rename the resource.")
    elif name.startswith(_HUGE_PAGES):
        size = _thousandths(page := name.removeprefix(_HUGE_PAGES))
        if size <= 0 or size % 1000 or (_amount(quantity) + 999) // 1000 % (size // 1000):
            quantity.refuse(f"must be a multiple of the page size, {show(page)}", "Ask for whole pages.")
    elif _is_extended(name) and _amount(quantity) % 1000:
        quantity.refuse(f"must be a whole number, not {quantity.value}", "Extended resources cannot be shared.")


def _is_extended(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name


def _amount(quantity: Field) -> int:
    return _thousandths(quantity.value)


def _thousandths(value: Any) -> int:
    """Capped, since the digits of `1e999999999` would fill the memory."""
    return int(max(-_LARGEST, min(amount(value) or 0, _LARGEST)))


def _check_claims(claims: Field, pod: Field) -> None:
    known = {claim["name"].value for claim in pod["resourceClaims"]}
    seen: dict[str, set[str]] = {}
    for claim in claims:
        name, request = claim["name"], claim["request"].value or ""
        if name.require(named=claim.path) and name.value not in known:
            name.refuse(
                f"is {show(name.value)}, but the pod has no such claim", "Add it to `resourceClaims`.", claim.path
            )
        claim["request"].fits_if_set(names.dns_label)
        earlier = seen.setdefault(name.value, set())
        if earlier and (not request or earlier & {"", request}):
            claim.refuse("repeats an earlier claim", "Remove one of the two.")
        earlier.add(request)


def check_resource_claims(claims: Field) -> None:
    seen: set[Hashable] = set()
    for claim in claims:
        claim["name"].must_fit(names.dns_label)
        claim["name"].unique(seen)
        sources = claim.present("resourceClaimName", "resourceClaimTemplateName")
        if len(sources) != 1:
            claim.refuse("needs exactly one of resourceClaimName or resourceClaimTemplateName", "Give one of the two.")
        for source in sources:
            source.fits(names.dns_subdomain)


def check_pod_resources(pod: Field) -> None:
    """Checks `resources` of the whole pod, which must cover those of its containers."""
    resources = pod["resources"]
    limits, requests = resources["limits"], resources["requests"]
    if resources["claims"].given:
        resources["claims"].forbid("for the whole pod")
    for name, quantity in (*limits.entries(), *requests.entries()):
        if name not in ("cpu", "memory") and not name.startswith(_HUGE_PAGES):
            quantity.refuse(
                "cannot be set for the whole pod", "Use cpu, memory or huge pages, or set it on a container."
            )
    check_resources(resources, pod)
    for name, needed in total(pod.value, "requests").items():
        _check_covers(requests[name], needed, "request")
    for name, needed in total(pod.value, "limits").items():
        if name.startswith(_HUGE_PAGES):
            _check_covers(limits[name], needed, "limit")
    for container in pod["containers"]:
        for name, limit in container["resources"]["limits"].entries():
            if limits[name].given and _amount(limit) > _amount(limits[name]):
                named: FieldPath = (*resources.path, *container.path[-2:], name, "limits")
                limit.refuse(
                    f"may not be above the pod's limit of {limits[name].value}", "Change one of the two.", named
                )


def _check_covers(quantity: Field, needed: int, what: str) -> None:
    if quantity.given and _amount(quantity) < needed:
        quantity.refuse(f"is {quantity.value}, less than the containers' {what}s in all", "Raise it, or lower theirs.")


def total(pod: dict[str, Any], side: str) -> dict[str, int]:
    """The most that a pod's containers have at one time as `requests` or `limits`, in thousandths."""
    sidecars: dict[str, int] = {}
    peak: dict[str, int] = {}
    stages = [([init], init.get("restartPolicy") == "Always") for init in pod.get("initContainers", ())]
    for containers, stays in (*stages, (pod.get("containers", ()), False)):
        running = dict(sidecars)
        for container in containers:
            for name, quantity in container.get("resources", {}).get(side, {}).items():
                running[name] = running.get(name, 0) + _thousandths(quantity)
        peak |= {name: max(size, peak.get(name, size)) for name, size in running.items()}
        if stays:
            sidecars = running
    return peak
