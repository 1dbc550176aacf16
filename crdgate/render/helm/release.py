"""One release of a chart: its objects, or the reason why there are none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from crdgate.core.findings import Finding, Location, Skip, SkipCode
from crdgate.render.helm import failure
from crdgate.render.helm.chart import Chart, OutOfReach, Refused, fetch
from crdgate.render.helm.output import read_output
from crdgate.render.helm.program import Parameter, Request, run_helm
from crdgate.render.model import Context, Rendered
from crdgate.render.process import RendererMissing, RenderFailed
from crdgate.source.inputs import Input
from crdgate.source.trees.base import join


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
        words = failure.words(complaint, chart, [*request.values, *(value for _, value, _ in request.parameters)])
        place = failure.where(complaint, chart) or at
        if not (standalone and failure.wants_values(complaint)):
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
