"""Expands an ApplicationSet into Applications. Where parameters are unknown, it renders the sources that are known."""

import posixpath
from dataclasses import dataclass, field
from typing import Any

from crdgate.core.fields import merged
from crdgate.core.findings import FieldPath, Problem
from crdgate.render.argo.application import follow_application
from crdgate.render.argo.fields import Fields, NestedOrigin
from crdgate.render.argo.generators import MAX_APPLICATIONS, Generators
from crdgate.render.argo.templates import MissingKey, NotEvaluated, Parameters, normalized
from crdgate.render.helm.output import with_namespace
from crdgate.render.model import Context, ObjectIndex, Rendered, entry_of
from crdgate.source.manifests import parse
from crdgate.source.objects import Manifest

_TEMPLATE = ("spec", "template")
_RENDER_SETTINGS = (("spec", "source"), ("spec", "sources"), ("templatePatch",))
_OMITTED = object()


def follow_set(manifest: Manifest, context: Context, lookup: ObjectIndex) -> list[Rendered]:
    spec = Fields(manifest.value, manifest.origin).child("spec")
    blank = Parameters({}, spec.flag("goTemplate"), "missingkey=error" in spec.texts("goTemplateOptions"))
    own = Rendered(entry_of(manifest))
    generators = Generators(context, blank, own)
    reasons: list[str] = []
    incomplete: dict[str, tuple[Manifest, bool]] = {}
    try:
        for generator in spec.children("generators"):
            template = _template(spec, generator)
            for count, parameters in enumerate(generators.expand(generator)):
                if count == MAX_APPLICATIONS:
                    reasons.append(f"a generator gives more than {MAX_APPLICATIONS:,} Applications")
                    break
                filler = _TemplateFiller(parameters)
                value = _application(template, spec.text("templatePatch"), filler, context)
                gaps = [*filter(None, [parameters.gap]), *filler.gaps.values()]
                reasons += gaps[:1]
                origin = NestedOrigin(manifest.origin, _TEMPLATE)
                if not gaps:
                    own.manifests.append(Manifest(with_namespace(value, manifest.namespace), origin, own.entry))
                elif application := _incomplete_application(value, filler, manifest):
                    partial = any(path[:2] in _RENDER_SETTINGS for path in filler.gaps)
                    incomplete.setdefault(repr(application), (Manifest(application, origin), partial))
    except MissingKey as error:
        message = f"Argo CD cannot generate the Applications of {own.entry}: there is no parameter {error}."
        advice = "Give it in every element, or read it with `dig`, which takes a default."
        own.findings.append(manifest.finding(Problem("render.failed", _TEMPLATE, message, advice)))
    for reason in dict.fromkeys(reasons):
        own.skip("unsupported", f"an ApplicationSet: {reason}", manifest.origin.file)
    results = [own]
    for generated, partial in incomplete.values():
        entry = f"{own.entry} ({generated.name})"
        for rendered in follow_application(generated, context, lookup, entry, incomplete=True):
            rendered.partial = partial
            results.append(rendered)
    return results


@dataclass
class _TemplateFiller:
    """Fills a template, leaving out what cannot be known."""

    parameters: Parameters
    gaps: dict[FieldPath, str] = field(default_factory=dict)

    def fill(self, value: Any, path: FieldPath = ()) -> Any:
        try:
            if type(value) is str:
                return self.parameters.fill(value)
            if type(value) is dict:
                pairs = ((self.parameters.fill(key), self.fill(item, (*path, key))) for key, item in value.items())
                return {key: item for key, item in pairs if item is not _OMITTED}
        except NotEvaluated as error:
            self.gaps[path] = str(error)
            return _OMITTED
        if type(value) is not list:
            return value
        items = []
        for index, item in enumerate(value):
            before = len(self.gaps)
            filled = self.fill(item, (*path, index))
            if len(self.gaps) == before or (path == ("spec", "sources") and filled is not _OMITTED):
                items.append(filled)
        return items


def _template(spec: Fields, generator: Fields) -> dict[str, Any]:
    template: dict[str, Any] = spec.child("template").value
    for kind in generator.value:
        template = merged(template, _without_blanks(generator.child(kind).child("template").value))
    return template


def _without_blanks(value: dict[str, Any]) -> dict[str, Any]:
    """A generator's template must name the required fields, and leaves empty those that it does not override."""
    return {key: _without_blanks(item) if type(item) is dict else item for key, item in value.items() if item}


def _application(template: dict[str, Any], patch: str, filler: _TemplateFiller, context: Context) -> dict[str, Any]:
    value = filler.fill(template)
    value = value if type(value) is dict else {}
    if patch and type(text := filler.fill(patch, ("templatePatch",))) is str:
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


def _incomplete_application(
    value: dict[str, Any], filler: _TemplateFiller, application_set: Manifest
) -> dict[str, Any] | None:
    """The Application with only those sources whose place is known. It is rendered, but not itself checked."""
    spec = Fields(value, application_set.origin).child("spec")
    sources = [
        fields
        for fields in spec.children("sources") or [spec.child("source")]
        if not any((*fields.path, key) in filler.gaps for key in ("repoURL", "path", "chart"))
        and not (fields.text("chart") and (*fields.path, "targetRevision") in filler.gaps)
    ]
    if not sources or len(sources) < len(spec.children("sources")):
        return None
    location = sources[0].text("chart") or sources[0].text("path")
    name = value["metadata"].get("name") or normalized(posixpath.basename(location.rstrip("/")))[:53] or "release"
    return value | {"metadata": {"name": name}}
