"""A Flux HelmRelease: find its chart, and render it with the release's values."""

from __future__ import annotations

import dataclasses
import hashlib
from typing import Any

from crdgate.core.errors import TreeError
from crdgate.core.fields import dig, items, mapping, merged, text
from crdgate.core.findings import FieldPath, Finding
from crdgate.render import helm
from crdgate.render.flux.artifacts import clean
from crdgate.render.flux.data import conceal
from crdgate.render.flux.metadata import with_common_metadata
from crdgate.render.flux.post_render import post_render
from crdgate.render.flux.sources import SOURCES, Opener
from crdgate.render.flux.stops import entry_of, failed, is_unknown, require_known, unresolved, warning
from crdgate.render.flux.values import parse_values, read_values
from crdgate.render.model import Context, Lookup, Rendered
from crdgate.source.objects import Manifest

_LONGEST_NAME = 53


def render_release(owner: Manifest, context: Context, lookup: Lookup) -> Rendered:
    require_known(owner, ("spec", "chart"), ("spec", "chartRef"))
    release = _Release(owner, context, lookup)
    rendered = release.render_chart()
    doubts = release.values.doubts
    for index in range(len(items(owner.value, "spec", "postRenderers"))):
        patched = post_render(rendered.manifests, owner, index, context) if rendered.manifests else []
        if patched is None:
            doubts.append((("spec", "postRenderers", index), "a post-renderer could not be applied"))
            break
        rendered.manifests = patched
    for path in (("metadata", "name"), ("metadata", "namespace"), ("spec", "releaseName"), ("spec", "targetNamespace")):
        if is_unknown(owner, path):
            doubts.append((path, "only the cluster knows the release's name or namespace"))
    if doubts:
        _soften(rendered, owner, *doubts[0])
    rendered.manifests = [with_common_metadata(each, owner) for each in rendered.manifests]
    rendered.recreates = dig(owner.value, "spec", "upgrade", "force") is True
    conceal(rendered, release.values.secrets)
    return rendered


def _soften(rendered: Rendered, owner: Manifest, path: FieldPath, doubt: str) -> None:
    """The cluster renders the chart from other input, so nothing here can be called wrong."""

    def softened(finding: Finding) -> Finding:
        if finding.rule == "render.unavailable" or finding.severity != "error":
            return finding
        message = f"The objects of {rendered.entry} were not checked, as {doubt}. {finding.message}"
        return dataclasses.replace(finding, rule="coverage.unresolved", severity="warning", message=message)

    rendered.pinned = False
    rendered.findings = [softened(each) for each in rendered.findings]
    if rendered.manifests:
        message = f"The cluster may get other objects from {rendered.entry} than those checked: {doubt}."
        rendered.findings.append(warning(owner, path, message, "Findings in them are shown as warnings."))


class _Release:
    def __init__(self, owner: Manifest, context: Context, lookup: Lookup) -> None:
        self.owner, self.context, self.lookup = owner, context, lookup
        self.spec = owner.value["spec"]
        self.at: FieldPath = ("spec", "chartRef") if mapping(self.spec, "chartRef") else ("spec", "chart")
        self.values = read_values(owner, lookup, context.reader.limits)

    def render_chart(self) -> Rendered:
        reference = mapping(self.spec, "chartRef")
        if not reference:
            return self._from_template(mapping(self.spec, "chart", "spec"), self.owner.namespace)
        if text(reference, "kind") == "ExternalArtifact":
            return self._from_files({"sourceRef": reference}, self.owner.namespace)
        found = self._find(reference, self.owner.namespace)
        if found.kind == "HelmChart":
            return self._from_template(mapping(found.value, "spec"), found.namespace)
        repository, _, name = text(found.value, "spec", "url").rstrip("/").rpartition("/")
        ref = mapping(found.value, "spec", "ref")
        version = text(ref, "semver") or text(ref, "tag")
        if text(ref, "digest") and not text(ref, "tag"):
            self.values.doubts.append((self.at, "its chart is named by a digest alone"))
        return self._from_remote(repository, name, "" if version == "latest" else version)

    def _from_template(self, chart: dict[str, Any], namespace: str | None) -> Rendered:
        if text(chart, "sourceRef", "kind") != "HelmRepository":
            return self._from_files(chart, namespace)
        repository = self._find(chart["sourceRef"], namespace)
        if any(clean(each) != "values.yaml" for each in _values_files(chart)):
            self.values.doubts.append((self.at, "the valuesFiles inside a packaged chart are not read"))
        return self._from_remote(text(repository.value, "spec", "url"), text(chart, "chart"), text(chart, "version"))

    def _from_remote(self, repository: str, name: str, version: str) -> Rendered:
        if not repository or not name:
            raise unresolved(self.owner, self.at, "its chart has no address", "Name the chart and its source's URL.")
        return helm.template_remote(repository, name, version or "*", self.context, **self._keywords({}))

    def _from_files(self, chart: dict[str, Any], namespace: str | None) -> Rendered:
        if text(chart, "chart").endswith(".tgz"):
            raise unresolved(self.owner, self.at, "its chart is an archive", "Keep the chart's folder instead.")
        opener = Opener(self.owner, self.at, self.context, self.lookup)
        source, folder = opener.folder(chart.get("sourceRef"), namespace, text(chart, "chart"))
        limits, defaults, used = self.context.reader.limits, dict[str, Any](), set()
        for path in map(clean, _values_files(chart)):
            try:
                values = parse_values(source.input.tree.read(path, limits.file_bytes), limits)
            except TreeError as error:
                if chart.get("ignoreMissingValuesFiles") is True:
                    continue
                advice = "Correct valuesFiles: its paths start at the root of the source."
                stop = failed if source.sure and source.pinned else unresolved
                raise stop(self.owner, self.at, str(error), advice) from None
            if values is None:
                raise failed(self.owner, self.at, f"{path} is not a YAML mapping", "Correct the values.")
            defaults = merged(defaults, values)
            used.add(path)
        rendered = helm.template(source.input, folder, source.context(self.context), **self._keywords(defaults))
        rendered.inputs |= used
        return source.claim(rendered, self.context)

    def _find(self, reference: Any, namespace: str | None) -> Manifest:
        kind, name = text(reference, "kind"), text(reference, "name")
        found = self.lookup.find(SOURCES, kind, text(reference, "namespace") or namespace, name)
        if found is None:
            advice = "Add it to the repository, or correct the reference."
            raise unresolved(
                self.owner, self.at, f"its chart's source, {kind} {name}, is not in the repository", advice
            )
        if any(is_unknown(found, ("spec", key)) for key in ("url", "ref", "chart", "version", "sourceRef")):
            advice = "Give the variable a value in the repository, or a default."
            raise unresolved(self.owner, self.at, f"only the cluster knows where {kind} {name} points", advice)
        return found

    def _keywords(self, defaults: dict[str, Any]) -> dict[str, Any]:
        spec = self.spec
        skipped = text(spec, "install", "crds") == "Skip" or dig(spec, "install", "skipCRDs") is True
        return {
            "entry": entry_of(self.owner),
            "at": self.owner.origin.locate(self.at),
            "release_name": release_name(self.owner),
            "namespace": text(spec, "targetNamespace") or self.owner.namespace,
            "values": [each for each in (defaults, self.values.merged) if each],
            "include_crds": not skipped or text(spec, "upgrade", "crds") in ("Create", "CreateReplace"),
        }


def release_name(release: Manifest) -> str:
    spec = release.value["spec"]
    name = text(spec, "releaseName") or "-".join(filter(None, (text(spec, "targetNamespace"), release.name)))
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def _values_files(chart: dict[str, Any]) -> list[str]:
    return [each for each in (chart.get("valuesFile"), *items(chart, "valuesFiles")) if each and isinstance(each, str)]
