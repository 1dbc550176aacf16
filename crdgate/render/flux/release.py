"""A Flux HelmRelease: its chart, its values and its `postRenderers`."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import Any

from crdgate.core.errors import TreeError
from crdgate.core.fields import dig, items, mapping, merged, strings, text
from crdgate.core.findings import FieldPath, Finding, Location
from crdgate.core.limits import Limits
from crdgate.render import helm, kustomize
from crdgate.render.flux.data import conceal, read_data
from crdgate.render.flux.kustomization import patches_and_images, with_common_metadata
from crdgate.render.flux.sources import SOURCES, Opener, clean
from crdgate.render.flux.stops import entry_of, failed, is_unknown, require_known, unresolved, warning
from crdgate.render.model import Context, Lookup, Rendered
from crdgate.source.inputs import Input
from crdgate.source.manifests import Document, parse
from crdgate.source.objects import Manifest, Origin
from crdgate.source.trees import MemoryTree

_STEP = re.compile(r"((?:\\.|[^.\[\\])+)|\[([0-9]{1,4})\]")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_WORDS = {"true": True, "false": False, "null": None}


@dataclass
class Values:
    merged: dict[str, Any] = field(default_factory=dict)
    doubts: list[tuple[FieldPath, str]] = field(default_factory=list)  # the release's field, and what is not known
    secrets: set[str] = field(default_factory=set)


def read_values(release: Manifest, lookup: Lookup, limits: Limits) -> Values:
    values = Values()
    targeted = []
    for index, reference in enumerate(items(release.value, "spec", "valuesFrom")):
        at: FieldPath = ("spec", "valuesFrom", index)
        holder = f"{text(reference, 'kind')} {text(reference, 'name')}"
        key = text(reference, "valuesKey") or "values.yaml"
        data = read_data(reference, release.namespace, lookup)
        if data is not None and key not in data and dig(reference, "optional") is True:
            continue
        content = None if data is None or is_unknown(release, at) else data.get(key)
        if content is None:
            values.doubts.append((at, f"the repository does not show `{key}` of {holder}"))
            continue
        part: Any
        if target := text(reference, "targetPath"):
            part = _typed(content)
            targeted.append((target, part))
        elif (part := parse_values(content.encode(errors="replace"), limits)) is not None:
            values.merged = merged(values.merged, part)
        else:
            raise failed(release, at, f"`{key}` of {holder} is not a YAML mapping", "Correct the values.")
        if text(reference, "kind") == "Secret":
            values.secrets.update(each for _, each in strings(part))
    values.merged = merged(values.merged, mapping(release.value, "spec", "values"))
    for target, value in targeted:  # these beat even the inline values
        steps = [re.sub(r"\\(.)", r"\1", name) if name else int(index) for name, index in _STEP.findall(target)]
        if steps and isinstance(steps[0], str) and len(steps) < limits.nesting:
            values.merged = _put(values.merged, steps, value)
    if is_unknown(release, ("spec", "values")):
        values.doubts.append((("spec", "values"), "only the cluster knows some of its values"))
    return values


def parse_values(data: bytes, limits: Limits) -> dict[str, Any] | None:
    parsed = parse("", data, limits)
    if any(each.severity == "error" and each.rule != "yaml.duplicate-key" for each in parsed.findings):
        return None
    value = parsed.documents[0].value if parsed.documents else {}
    return value if isinstance(value, dict) else None


def _typed(content: str) -> Any:
    """As `helm --set` reads it; quotes keep it a string."""
    if len(content) > 1 and content[0] == content[-1] and content[0] in "'\"":
        return content.strip("'\"")
    if content.startswith("{") and content.endswith("}"):
        return [_scalar(each) for each in content[1:-1].split(",")]
    return _scalar(content)


def _scalar(content: str) -> Any:
    return int(content) if _INTEGER.fullmatch(content) else _WORDS.get(content.lower(), content)


def _put(holder: Any, steps: list[str | int], value: Any) -> Any:
    if not steps:
        return value
    step, inner = steps[0], _put(dig(holder, steps[0]), steps[1:], value)
    if isinstance(step, str):
        return {**mapping(holder), step: inner}
    listed = items(holder)
    return [*listed[:step], *[None] * (step - len(listed)), inner, *listed[step + 1 :]]


def post_render(manifests: list[Manifest], release: Manifest, index: int, context: Context) -> list[Manifest] | None:
    """The objects after one post-renderer, or None if it cannot be applied."""
    at: FieldPath = ("spec", "postRenderers", index, "kustomize")
    settings = mapping(release.value, *at)
    if is_unknown(release, at) or any(value and key not in ("patches", "images") for key, value in settings.items()):
        return None
    # Helm keeps hooks from post-renderers.
    hooks = [each for each in manifests if dig(each.value, "metadata", "annotations", "helm.sh/hook")]
    inputs = {f"rendered-{number}.yaml": each for number, each in enumerate(manifests) if each not in hooks}
    overlay = patches_and_images(settings)
    if not overlay or not inputs:
        return manifests
    tree = MemoryTree({name: json.dumps(each.value, ensure_ascii=False).encode() for name, each in inputs.items()})
    built = kustomize.build(
        Input(tree),
        "",
        context,
        entry=entry_of(release),
        overlay=overlay,
        overlay_origin=lambda path: release.origin.locate((*at, *path)),
        resources=list(inputs),
        load_restrictions=False,
    )
    if built.findings or any(each.origin.file not in inputs for each in built.manifests):
        return None
    return hooks + [
        Manifest(each.value, _Patched(inputs[each.origin.file].origin, each.origin), each.entry)
        for each in built.manifests
    ]


@dataclass(frozen=True)
class _Patched:
    template: Origin
    built: Origin

    @property
    def file(self) -> str:
        return self.template.file

    def locate(self, path: FieldPath) -> Location:
        location = self.built.locate(path)
        return self.template.locate(path) if location.file == self.built.file else location

    def trace(self, path: FieldPath) -> list[tuple[Document, FieldPath]]:
        return self.template.trace(path)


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
