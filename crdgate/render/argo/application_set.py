"""Turns an ApplicationSet into its Applications, or, where they cannot be known, renders what is certain of them."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass, field
from typing import Any

from crdgate.core.fields import merged
from crdgate.core.findings import FieldPath, Problem, Skip
from crdgate.render.argo.application import entry_of, follow_application
from crdgate.render.argo.fields import Fields, Within
from crdgate.render.argo.generators import MOST_APPLICATIONS, Generators
from crdgate.render.argo.templates import MissingKey, NotEvaluated, Parameters, normalized
from crdgate.render.helm.output import with_namespace
from crdgate.render.model import Context, Lookup, Rendered
from crdgate.source.manifests import parse
from crdgate.source.objects import Manifest

_TEMPLATE = ("spec", "template")
_RENDER_SETTINGS = (("spec", "source"), ("spec", "sources"), ("templatePatch",))
_LOST = object()


@dataclass
class _Filling:
    """Fills a template, leaving out what cannot be known."""

    parameters: Parameters
    gaps: dict[FieldPath, str] = field(default_factory=dict)

    def fill(self, value: Any, path: FieldPath = ()) -> Any:
        try:
            if type(value) is str:
                return self.parameters.fill(value)
            if type(value) is dict:
                pairs = ((self.parameters.fill(key), self.fill(item, (*path, key))) for key, item in value.items())
                return {key: item for key, item in pairs if item is not _LOST}
        except NotEvaluated as error:
            self.gaps[path] = str(error)
            return _LOST
        if type(value) is not list:
            return value
        items = []
        for index, item in enumerate(value):
            before = len(self.gaps)
            filled = self.fill(item, (*path, index))
            if len(self.gaps) == before or (path == ("spec", "sources") and filled is not _LOST):
                items.append(filled)
        return items


def follow_set(manifest: Manifest, context: Context, lookup: Lookup) -> list[Rendered]:
    spec = Fields(manifest.value, manifest.origin).child("spec")
    blank = Parameters({}, spec.flag("goTemplate"), "missingkey=error" in spec.texts("goTemplateOptions"))
    own = Rendered(entry_of(manifest))
    generators = Generators(context, blank, own)
    reasons: list[str] = []
    sketches: dict[str, tuple[Manifest, bool]] = {}
    try:
        for generator in spec.children("generators"):
            template = _template(spec, generator)
            for count, parameters in enumerate(generators.expand(generator)):
                if count == MOST_APPLICATIONS:
                    reasons.append(f"a generator gives more than {MOST_APPLICATIONS:,} Applications")
                    break
                filling = _Filling(parameters)
                value = _application(template, spec.text("templatePatch"), filling, context)
                gaps = [*filter(None, [parameters.gap]), *filling.gaps.values()]
                reasons += gaps[:1]
                origin = Within(manifest.origin, _TEMPLATE)
                if not gaps:
                    own.manifests.append(Manifest(with_namespace(value, manifest.namespace), origin, own.entry))
                elif sketch := _sketch(value, filling, manifest):
                    partial = any(path[:2] in _RENDER_SETTINGS for path in filling.gaps)
                    sketches.setdefault(repr(sketch), (Manifest(sketch, origin), partial))
    except MissingKey as error:
        message = f"Argo CD cannot generate the Applications of {own.entry}: there is no parameter {error}."
        advice = "Give it in every element, or read it with `dig`, which takes a default."
        own.findings.append(manifest.finding(Problem("render.failed", _TEMPLATE, message, advice)))
    for reason in dict.fromkeys(reasons):
        own.skips.append(
            Skip(code="unsupported", reason=f"an ApplicationSet: {reason}", count=0, file=manifest.origin.file)
        )
    results = [own]
    for each, partial in sketches.values():
        entry = f"{own.entry} ({each.name})"
        for rendered in follow_application(each, context, lookup, entry, incomplete=True):
            rendered.partial = partial
            results.append(rendered)
    return results


def _template(spec: Fields, generator: Fields) -> dict[str, Any]:
    template: dict[str, Any] = spec.child("template").value
    for kind in generator.value:
        template = merged(template, _without_blanks(generator.child(kind).child("template").value))
    return template


def _without_blanks(value: dict[str, Any]) -> dict[str, Any]:
    """A generator's template must name the required fields, and leaves empty those that it does not override."""
    return {key: _without_blanks(item) if type(item) is dict else item for key, item in value.items() if item}


def _application(template: dict[str, Any], patch: str, filling: _Filling, context: Context) -> dict[str, Any]:
    value = filling.fill(template)
    value = value if type(value) is dict else {}
    if patch and type(text := filling.fill(patch, ("templatePatch",))) is str:
        for document in parse("templatePatch", text.encode(errors="replace"), context.reader.limits).documents:
            if type(document.value) is dict:
                value = merged(value, document.value)
    metadata = value.get("metadata") if type(value.get("metadata")) is dict else {}
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {key: item for key, item in metadata.items() if key != "namespace"},
        "spec": value.get("spec"),
    }


def _sketch(value: dict[str, Any], filling: _Filling, application_set: Manifest) -> dict[str, Any] | None:
    """The Application with only those sources whose place is known. It is rendered, but not itself checked."""
    spec = Fields(value, application_set.origin).child("spec")
    sources = [
        each
        for each in spec.children("sources") or [spec.child("source")]
        if not any((*each.path, key) in filling.gaps for key in ("repoURL", "path", "chart"))
        and not (each.text("chart") and (*each.path, "targetRevision") in filling.gaps)
    ]
    if not sources or len(sources) < len(spec.children("sources")):
        return None
    place = sources[0].text("chart") or sources[0].text("path")
    name = value["metadata"].get("name") or normalized(posixpath.basename(place.rstrip("/")))[:53] or "release"
    return value | {"metadata": {"name": name}}
