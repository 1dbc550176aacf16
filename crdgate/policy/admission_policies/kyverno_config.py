"""Which requests reach Kyverno's policies."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from crdgate.core.fields import items, mapping, text
from crdgate.policy.admission_policies.request import AdmissionRequest
from crdgate.source.objects import Manifest

# The chart's, for a release in the namespace kyverno.
_DEFAULT_FILTERS = (
    "[*/*,kyverno,*] [*/*,kube-system,*] [*/*,kube-public,*] [*/*,kube-node-lease,*] "
    "[Event,*,*] [Node,*,*] [APIService,*,*] [Binding,*,*] [ReplicaSet,*,*]"
)
# The API server sends these to no webhook.
_NEVER_SENT = "[ValidatingWebhookConfiguration,*,*] [MutatingWebhookConfiguration,*,*]"
_FILTER = re.compile(r"\[([^\[\],]*),([^\[\],]*)(?:,([^\[\],]*))?\]")
_is_version = re.compile(r"\*|v\d((alpha|beta)\d)?").fullmatch


class KyvernoConfig:
    """Kyverno's ConfigMap if the target deploys it, and otherwise its chart's defaults."""

    def __init__(self, config_maps: list[Manifest]) -> None:
        self.manifests = [
            found
            for found in config_maps
            if "kyverno" in (found.name or "") and text(found.value, "data", "resourceFilters")
        ]
        given = " ".join(text(found.value, "data", "resourceFilters") for found in self.manifests)
        self._filters = _FILTER.findall(f"{given or _DEFAULT_FILTERS} {_NEVER_SENT}")
        self.selectors = _selectors(text(self.manifests[0].value, "data", "webhooks")) if self.manifests else {}

    def filters_out(self, request: AdmissionRequest) -> bool:
        namespace, name = (part if type(part) is str else "" for part in (request.namespace, request.name))
        return any(
            fnmatchcase(namespace, namespaces)
            and (request.is_namespace or fnmatchcase(name, names))
            and selects_kind(kinds, request.group, request.version, request.kind)
            for kinds, namespaces, names in self._filters
        )


def _selectors(webhooks: str) -> dict[str, Any]:
    """Those that Kyverno gives its webhooks. Older releases hold them in a list."""
    with suppress(ValueError, RecursionError):
        value = json.loads(webhooks)
        value = next(iter(items(value)), value)
        return {name: mapping(value, name) for name in ("namespaceSelector", "objectSelector")}
    return {}


def selects_kind(selector: str, group: str, version: str, kind: str) -> bool:
    """`selector` is `[[group/]version/]kind[/subresource]`, with wildcards."""
    *parts, last = selector.split("/")
    parts += last.split(".")
    if parts == ["*", "*"]:
        return True
    is_any_subresource = len(parts) == 2 and parts[0] == "*" and parts[1].islower()
    has_version = len(parts) in (2, 3) and _is_version(parts[0]) and not is_any_subresource
    patterns = [*(["*"] if has_version else ["*", "*"] if len(parts) < 3 else []), *parts, ""]
    return all(map(fnmatchcase, (group, version, kind, ""), patterns))
