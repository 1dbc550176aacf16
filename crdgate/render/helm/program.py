"""The one `helm template` command, and its cache."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from crdgate.core.cache import cache_key, recall, remember
from crdgate.core.lifecycle import LIFECYCLES
from crdgate.render.model import Context
from crdgate.render.process import RenderFailed, renderer_identity, run_renderer, stage

Parameter = tuple[str, str, bool]  # name, value, and whether the value is a string whatever it looks like

# Charts ask for these before they write an object that their values turn on, and some fail without them.
_COMMON_APIS = {
    "monitoring.coreos.com/v1": ("PodMonitor", "Probe", "PrometheusRule", "ServiceMonitor"),
    "cert-manager.io/v1": ("Certificate", "ClusterIssuer", "Issuer"),
    "gateway.networking.k8s.io/v1": ("GRPCRoute", "Gateway", "GatewayClass", "HTTPRoute"),
}
_UNFIT_ARGUMENT = re.compile(r"[\x00\ud800-\udfff]")
_LONGEST_ARGUMENT = 128 * 1024 - 1
_RAW_IN_JSON_ONLY = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass(frozen=True)
class Request:
    release_name: str
    namespace: str | None
    values: Sequence[dict[str, Any]]
    parameters: Sequence[Parameter]
    include_crds: bool
    api_versions: Sequence[str]
    check_values: bool  # against the chart's values.schema.json


def run_helm(chart: dict[str, bytes], request: Request, context: Context) -> bytes:
    files = {f"chart/{path}": data for path, data in chart.items()}
    arguments = ["template", "--skip-tests", f"--kube-version={context.release}.0"]
    arguments.append(f"--namespace={request.namespace or 'default'}")
    arguments += (f"--api-versions={each}" for each in (_api_versions(context.release.minor), *request.api_versions))
    if request.include_crds:
        arguments.append("--include-crds")
    for index, values in enumerate(request.values):
        files[f"given-{index}.json"] = _as_yaml(values)
        arguments.append(f"--values=given-{index}.json")
    for name, value, is_string in request.parameters:
        arguments.append(f"--set{'-string' if is_string else ''}={name}={_escaped(value)}")
    arguments += ["--", request.release_name, "./chart"]
    if any(_UNFIT_ARGUMENT.search(each) or len(each.encode()) > _LONGEST_ARGUMENT for each in arguments):
        raise RenderFailed("a name or a parameter is too long for a command line, or holds a character that it cannot")
    contents = (part for path in sorted(files) for part in (path, files[path]))
    key = cache_key(renderer_identity("helm"), json.dumps(arguments), *contents)
    output = recall("helm", key)
    if output is None:
        with stage(files) as folder:
            output = run_renderer("helm", arguments, folder, context.reader.limits)
        remember("helm", key, output)
    return output


@cache
def _api_versions(minor: int) -> str:
    kinds = [
        (f"{group}/{version}".lstrip("/"), kind)
        for (group, version, kind), lifecycle in LIFECYCLES.items()
        if lifecycle.is_served(minor) and not lifecycle.off_by_default
    ]
    kinds += [(version, kind) for version, names in _COMMON_APIS.items() for kind in names]
    return ",".join(sorted({each for version, kind in kinds for each in (version, f"{version}/{kind}")}))


def _as_yaml(values: dict[str, Any]) -> bytes:
    text = json.dumps(values, ensure_ascii=False)
    return _RAW_IN_JSON_ONLY.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode(errors="replace")


def _escaped(value: str) -> str:
    """A comma would start another parameter, except in a `{list}`."""
    return value if value.startswith("{") and value.endswith("}") else re.sub(r"(?<!\\),", r"\\,", value)
