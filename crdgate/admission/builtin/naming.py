"""Each built-in kind's rule for its name."""

import ipaddress
import re
from collections.abc import Iterator
from typing import Any

from crdgate.admission import names
from crdgate.admission.metadata import RULE, check_identity
from crdgate.admission.outcome import Refusal
from crdgate.admission.words import show
from crdgate.schemas.builtin import BuiltinKind
from crdgate.source.objects import Manifest

_PROBED: dict[str, names.NameRule] = {
    "path-segment": names.path_segment,
    "subdomain": names.dns_subdomain,
    "label": names.dns_label,
    "1035-label": names.dns_1035_label,
}
_SYSTEM_PRIORITIES = ("system-cluster-critical", "system-node-critical")


def check_name(manifest: Manifest, obj: dict[str, Any], kind: BuiltinKind) -> Iterator[Refusal]:
    if kind.name_rule == "none":  # a review is answered, not stored
        return
    metadata = obj["metadata"]
    name = metadata.get("name")
    refusals = list(check_identity(metadata, _OWN.get(manifest.kind) or _PROBED[kind.name_rule], kind.namespaced))
    yield from refusals
    if name and not refusals and (fault := _beyond_the_form(manifest.kind, name, obj.get("spec", {}))):
        yield Refusal(("metadata", "name"), f"is {show(name)}, but {fault}", "Change it to fit that rule.", RULE)


def _beyond_the_form(kind: str, name: str, spec: dict[str, Any]) -> str | None:
    if kind == "CronJob" and len(name) > 52:
        return f"may have at most 52 characters, not {len(name)}, since its Jobs' names add 11"
    if kind == "Job" and len(name) > 63 and not spec.get("manualSelector"):
        return f"may have at most 63 characters, not {len(name)}, since it becomes a label on its pods"
    if kind == "PriorityClass" and name.startswith("system-") and name not in _SYSTEM_PRIORITIES:
        return "may not start with 'system-'"
    if kind == "APIService" and name != (wanted := f"{spec.get('version', '')}.{spec.get('group', '')}"):
        return f"must be spec.version, a dot and spec.group: {show(wanted)}"
    return None


def _ip_address(name: str) -> str | None:
    try:
        canonical = str(ipaddress.ip_address(name))
    except ValueError:
        return "must be an IP address"
    return names.path_segment(name) if canonical == name else f"must be written as {canonical}"


def _config_key(name: str) -> str | None:
    if re.fullmatch(r"(?!\.\.|\.$)[-._A-Za-z0-9]{1,253}", name):
        return None
    return "must hold at most 253 letters, digits, '-', '_' and '.'"


# Kinds whose names are none of the four probed forms.
_OWN: dict[str, names.NameRule] = {
    "APIService": names.path_segment,
    "ClusterTrustBundle": names.path_segment,
    "IPAddress": _ip_address,
    "LeaseCandidate": _config_key,
}
