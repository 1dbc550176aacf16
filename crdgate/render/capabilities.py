"""The APIs that a cluster serves, which a chart may ask for in `.Capabilities.APIVersions`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

from crdgate.core.fields import items, text
from crdgate.source.objects import Manifest

Api = tuple[str, str, str]  # group, version and kind
# Gives the APIs of the groups that a predicate takes.
ApiSource = Callable[[Callable[[str], bool]], set[Api]]

DEFINING_KINDS = (
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("apiextensions.crossplane.io", "CompositeResourceDefinition"),
)
# Charts ask for these before they write an object that their values turn on, and some fail without them.
_COMMON_APIS = {
    "monitoring.coreos.com/v1": ("PodMonitor", "Probe", "PrometheusRule", "ServiceMonitor"),
    "cert-manager.io/v1": ("Certificate", "ClusterIssuer", "Issuer"),
    "gateway.networking.k8s.io/v1": ("GRPCRoute", "Gateway", "GatewayClass", "HTTPRoute"),
}


@dataclass(frozen=True)
class Capabilities:
    """A target's custom APIs. They are looked up only when a chart asks for any."""

    sources: tuple[ApiSource, ...] = ()
    is_complete: bool = False  # a snapshot lists them, so none is assumed
    only: tuple[str, ...] | None = None  # what helm is given in place of the cluster's

    def with_source(self, source: ApiSource) -> Capabilities:
        return replace(self, sources=(*self.sources, source))

    def with_crds(self, manifests: Callable[[], Iterable[Manifest]]) -> Capabilities:
        return self.with_source(lambda is_wanted: defined_apis(manifests(), is_wanted))

    def api_versions(self, minor: int, chart: Iterable[bytes]) -> list[str]:
        """Of custom APIs, only those whose group the chart or its values name: no other CRD then renders it anew."""
        if self.only is not None:
            return list(self.only)
        texts = list(chart)
        kinds = set() if self.is_complete else {(api, kind) for api, names in _COMMON_APIS.items() for kind in names}
        if any(b"APIVersions" in data for data in texts):
            is_named = cache(lambda group: any(group.encode(errors="replace") in data for data in texts))
            apis = set[Api]().union(*(source(is_named) for source in self.sources))
            kinds |= {(f"{group}/{version}", kind) for group, version, kind in apis}
        return sorted({name for api, kind in kinds | _builtin_kinds(minor) for name in (api, f"{api}/{kind}")})


def defined_apis(manifests: Iterable[Manifest], is_wanted: Callable[[str], bool] = bool) -> set[Api]:
    """What the CRDs and Crossplane XRDs among these objects make the cluster serve."""
    apis = {
        (group, text(version, "name"), text(manifest.value, "spec", names, "kind"))
        for manifest in manifests
        if (manifest.group, manifest.kind) in DEFINING_KINDS
        and is_wanted(group := text(manifest.value, "spec", "group"))
        for version in items(manifest.value, "spec", "versions")
        if type(version) is dict and version.get("served")
        for names in ("names", "claimNames")
    }
    return {api for api in apis if all(part.replace(".", "").replace("-", "").isalnum() for part in api)}


@cache
def _builtin_kinds(minor: int) -> frozenset[tuple[str, str]]:
    from crdgate.core.lifecycle import LIFECYCLES

    return frozenset(
        (f"{group}/{version}".lstrip("/"), kind)
        for (group, version, kind), lifecycle in LIFECYCLES.items()
        if lifecycle.is_served(minor) and not lifecycle.off_by_default
    )
