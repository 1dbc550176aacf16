"""One release of a chart: the `helm template` command, its objects, or the reason why there are none."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from crdgate.core.cache import cache_key, read_cached, write_cached
from crdgate.core.findings import Finding, Location, Skip, SkipCode
from crdgate.core.lifecycle import LIFECYCLES
from crdgate.render.helm.chart import Chart, OutOfReach, Refused, fetch
from crdgate.render.helm.output import read_output
from crdgate.render.model import Context, Rendered
from crdgate.render.process import RendererMissing, RenderFailed, renderer_identity, run_renderer, stage
from crdgate.source.inputs import Input
from crdgate.source.trees.base import join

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
    arguments = ["template", "--skip-tests", f"--kube-version={context.kube_version}.0"]
    arguments.append(f"--namespace={request.namespace or 'default'}")
    arguments += (
        f"--api-versions={each}" for each in (_api_versions(context.kube_version.minor), *request.api_versions)
    )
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
    output = read_cached("helm", key)
    if output is None:
        with stage(files) as folder:
            output = run_renderer("helm", arguments, folder, context.reader.limits)
        write_cached("helm", key, output)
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


_TEMPLATE = re.compile(r"""([^\s"(]+/templates/[^\s":)]+)(?::(\d+))?""")
_NOISE = re.compile(r"^(Use --debug flag|WARNING:|level=(WARN|INFO)|\w+\.go:\d+:).*$", re.MULTILINE)
_WANT_OF_VALUES = re.compile(
    r"execution error at \(|values don't meet the specifications|nil pointer|untyped nil|invalid value; expected"
    r"|got interface \{\}|on zero Value|interface \{\} is nil|on type nil|nil data"
)
_SENSITIVE_KEY = re.compile(r"pass|secret|token|key|credential|auth|cert|dsn", re.IGNORECASE)
# Where helm's libraries quote the data that they could not take.
_QUOTED_DATA = re.compile(
    r"(?<=!!str )`[^`]*`|(?<=invalid map key: ).*|(?<=, key: ).*|(?<=unknown anchor )'.*'"
    r"|'.*'(?= (?:does not match pattern|is not valid))"
)
_HIDDEN = "(hidden)"
_SHORTEST_HIDDEN = 4
_LONGEST_MESSAGE = 1000


def wants_values(complaint: str) -> bool:
    return bool(_WANT_OF_VALUES.search(complaint))


def where(complaint: str, chart: Chart) -> Location | None:
    for match in _TEMPLATE.finditer(complaint):
        if path := chart.path_of(match[1]):
            place = chart.places[path]
            return Location(place.location.file, int(match[2])) if place.editable and match[2] else place.location
    for name in ("values.yaml", "Chart.yaml"):
        if name in complaint and name in chart.places:
            return chart.places[name].location
    return None


def _safe_message(complaint: str, chart: Chart, given: Iterable[Any]) -> str:
    """Any given value may have come from a Secret, so all are hidden, as are the defaults that look like one."""
    text = _QUOTED_DATA.sub(_HIDDEN, _NOISE.sub("", complaint))
    hidden = set(_strings(list(given), True))
    if defaults := chart.document("values.yaml"):
        hidden.update(_strings(defaults.value, False))
    hidden |= {base64.b64encode(each.encode(errors="replace")).decode() for each in hidden}
    paths = [match[0] for match in _TEMPLATE.finditer(text) if chart.path_of(match[1])]
    for value in sorted((each for each in hidden if each in text), key=lambda each: (-len(each), each)):
        # A value that is also part of a template's name is no secret.
        if not any(value in path for path in paths):
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])", _HIDDEN, text)
    return " ".join(text.split()).removeprefix("Error: ")[:_LONGEST_MESSAGE]


def _strings(value: Any, sensitive: bool) -> Iterator[str]:
    if type(value) is dict:
        for key, item in value.items():
            yield from _strings(item, sensitive or bool(_SENSITIVE_KEY.search(str(key))))
    elif type(value) is list:
        for item in value:
            yield from _strings(item, sensitive)
    elif sensitive and type(value) in (str, int):
        yield from (line for line in map(str.strip, str(value).splitlines()) if len(line) >= _SHORTEST_HIDDEN)


def template(
    source: Input,
    folder: str,
    context: Context,
    *,
    entry: str,
    release_name: str,
    namespace: str | None,
    values: Sequence[dict[str, Any]] = (),
    parameters: Sequence[Parameter] = (),
    include_crds: bool = True,
    api_versions: Sequence[str] = (),
    check_values: bool = True,
    at: Location | None = None,
    standalone: bool = False,
) -> Rendered:
    """`at` is what refers to the chart. Nothing refers to a `standalone` one, so its real values are unknown."""
    request = Request(release_name, namespace, values, parameters, include_crds, api_versions, check_values)
    at = at or Location(source.shown(join(folder, "Chart.yaml")))
    rendered = Rendered(entry, foreign=source.tree is not context.repository.tree)
    return _render(source, folder, context, request, rendered, at, standalone=standalone)


def template_remote(
    repository: str,
    name: str,
    version: str | None,
    context: Context,
    *,
    entry: str,
    at: Location,
    release_name: str,
    namespace: str | None,
    named: bool = False,
    values: Sequence[dict[str, Any]] = (),
    parameters: Sequence[Parameter] = (),
    include_crds: bool = True,
    api_versions: Sequence[str] = (),
    check_values: bool = True,
    standalone: bool = False,
) -> Rendered:
    """Raises CouldNotRun for a chart that the settings have `named`, or that is pinned, and cannot be had."""
    rendered = Rendered(entry, foreign=True)
    fetched = fetch(repository, name, version, context, at, named)
    if isinstance(fetched, OutOfReach):
        return _out_of_reach(rendered, [fetched])
    source, rendered.pinned = fetched
    request = Request(release_name, namespace, values, parameters, include_crds, api_versions, check_values)
    return _render(source, "", context, request, rendered, at, standalone=standalone, packaged=True)


def _render(
    source: Input,
    folder: str,
    context: Context,
    request: Request,
    rendered: Rendered,
    at: Location,
    *,
    standalone: bool,
    packaged: bool = False,
) -> Rendered:
    chart = Chart(context)
    rendered.inputs = chart.inputs
    try:
        chart.add(source, folder, at if packaged else None)
    except Refused as error:
        place = error.at if chart.files or chart.inputs else at
        return _failed(rendered, f"the chart of {rendered.entry} cannot be rendered: {error}", place)
    if chart.metadata().get("type") == "library" and standalone:
        return rendered
    if chart.missing:
        return _without_dependencies(chart, request, context, rendered)
    rendered.pinned &= chart.pinned
    try:
        output = run_helm(chart.offline_files(request.check_values), request, context)
    except RendererMissing as error:
        message = f"{error}, so {rendered.entry} was not checked."
        finding = Finding(rule="render.unavailable", message=message, help="Install helm 3 or 4 and put it on PATH.")
        return _left_out(rendered, finding.at(at), "render-failed", "helm is not installed")
    except RenderFailed as error:
        complaint = str(error)
        words = _safe_message(complaint, chart, [*request.values, *(value for _, value, _ in request.parameters)])
        place = where(complaint, chart) or at
        if not (standalone and wants_values(complaint)):
            return _failed(rendered, f"helm cannot render {rendered.entry}: {words}", place)
        finding = Finding(
            rule="coverage.unresolved",
            severity="warning",
            message=f"{rendered.entry} needs values that nothing here gives it, so it was not checked: {words}",
            help="Refer to it from an Application or a HelmRelease, or pipe `helm template` into `crdgate check -`.",
        )
        return _left_out(rendered, finding.at(place), "unavailable", "a chart whose values are unknown")
    read_output(output, chart, request.namespace, context.reader, rendered)
    return rendered


def _without_dependencies(chart: Chart, request: Request, context: Context, rendered: Rendered) -> Rendered:
    """An umbrella chart's own templates seldom need its dependencies, so they are checked if helm can do without."""
    if not chart.has_objects():
        return _out_of_reach(rendered, chart.missing)
    try:
        output = run_helm(chart.offline_files(with_schemas=False) | chart.stand_ins, request, context)
    except (RendererMissing, RenderFailed):
        return _out_of_reach(rendered, chart.missing)
    rendered.pinned &= chart.pinned and not chart.may_read_missing_values()
    read_output(output, chart, request.namespace, context.reader, rendered)
    return _out_of_reach(rendered, chart.missing, "only the rest of it was checked")


def _failed(rendered: Rendered, message: str, at: Location) -> Rendered:
    advice = "Mend the chart or its values: until it renders, none of its objects is checked or deployed."
    finding = Finding(rule="render.failed", message=message, help=advice).at(at)
    return _left_out(rendered, finding, "render-failed", "a chart that does not render")


def _out_of_reach(rendered: Rendered, missing: list[OutOfReach], outcome: str = "it was not checked") -> Rendered:
    first = missing[0]
    message = f"{rendered.entry} needs {' and '.join(each.what for each in missing)}, so {outcome}."
    finding = Finding(rule="coverage.unresolved", severity="warning", message=message, help=first.help)
    return _left_out(rendered, finding.at(first.at), "unavailable", "a chart that was not fetched")


def _left_out(rendered: Rendered, finding: Finding, code: SkipCode, reason: str) -> Rendered:
    rendered.findings.append(finding)
    rendered.skips.append(Skip(code=code, reason=reason, count=0, file=finding.file))
    return rendered
