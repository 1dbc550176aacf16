"""Expands an ApplicationSet into Applications. Where parameters are unknown, it renders the sources that are known."""

from dataclasses import dataclass
from typing import Any

from crdgate.core.fields import ABSENT, dig, mapping, merged, strings, value_at
from crdgate.core.findings import FieldPath, Location, Problem
from crdgate.core.limits import Limits
from crdgate.render.argo.fields import Fields
from crdgate.render.argo.generators import Generators
from crdgate.render.argo.git_generator import read_yaml
from crdgate.render.argo.incomplete import follow_known_sources, possible_paths
from crdgate.render.argo.templates import Refused, Templates, Unfilled, Unknown, as_unknown
from crdgate.render.go_templates import helm_is_missing
from crdgate.render.helm.output import with_namespace
from crdgate.render.model import Context, ObjectIndex, Rendered, entry_of
from crdgate.render.patterns import files_under
from crdgate.render.process import RendererMissing
from crdgate.source.manifests import Document
from crdgate.source.objects import Manifest, Origin

_TEMPLATE, _PATCH = ("spec", "template"), ("spec", "templatePatch")
_METADATA = ("name", "labels", "annotations", "finalizers")
_FINALIZER = "resources-finalizer.argocd.argoproj.io"


def follow_set(manifest: Manifest, context: Context, lookup: ObjectIndex) -> list[Rendered]:
    own, spec = Rendered(entry_of(manifest)), Fields(manifest.value, manifest.origin).child("spec")
    try:
        return _generate(manifest, spec, own, context, lookup)
    except Refused as error:
        message = f"Argo CD cannot generate the Applications of {own.entry}: {error}."
        advice = error.help or "Until it can, it creates, updates and deletes none of them."
        own.findings.append(manifest.finding(Problem("render.failed", error.path, message, advice)))
        own.skip("render-failed", "an ApplicationSet that does not render", manifest.origin.file)
    except RendererMissing as error:
        helm_is_missing(error, manifest, _TEMPLATE, own)
    own.manifests = []
    template = as_unknown(spec.child("template").value, spec.flag("goTemplate"))
    overrides = (path[-1] for path, _ in strings(spec.value.get("generators")) if "template" in path)
    paths = possible_paths(template, "path" in overrides or "path" in spec.text("templatePatch"), context)
    own.may_read |= files_under(paths, context.repository.tree)
    return [own]


def _generate(manifest: Manifest, spec: Fields, own: Rendered, context: Context, lookup: ObjectIndex) -> list[Rendered]:
    templates = Templates(spec, context.reader.limits)
    generators = Generators(templates, manifest.namespace, context, lookup, own)
    rows = [
        (options.child("template"), parameters)
        for generator in spec.children("generators")
        for options, found in generators.expand(generator)
        for parameters in found
    ]
    template, patch = spec.child("template").value, spec.text("templatePatch")
    wanted = [
        Unfilled({"template": merged(template, _without_blanks(fields.value)), "templatePatch": patch}, row, ("spec",))
        for fields, row in rows
    ]
    incomplete, paths = [], []
    for (fields, parameters), filled in zip(rows, templates.fill(wanted), strict=True):
        value = _application(filled["template"], spec.child("syncPolicy").flag("preserveResourcesOnDeletion"))
        changes = _read_patch(filled["templatePatch"], context.reader.limits)
        origin = _GeneratedOrigin(manifest.origin, fields.path, _without_blanks(fields.value), changes)
        application = Manifest(_with_patch(value, changes), origin, own.entry)
        if parameters.gap:
            lacks_patch = isinstance(filled["templatePatch"], Unknown)
            paths += possible_paths(application.value, lacks_patch and "path" in patch, context)
            incomplete.append((application, lacks_patch))
        elif application.generated:
            raise Refused((*_TEMPLATE, "metadata", "name"), "an Application has no name")
        else:
            own.manifests.append(Manifest(with_namespace(application.value, manifest.namespace), origin, own.entry))
    own.may_read |= files_under(paths, context.repository.tree)
    for gap in dict.fromkeys(parameters.gap for _, parameters in rows if parameters.gap):
        own.skip("unsupported", f"an ApplicationSet: {gap}", manifest.origin.file)
    if not rows and not own.findings:
        own.skip("not-applied", "an ApplicationSet whose generators match nothing", manifest.origin.file)
    return [own, *follow_known_sources(incomplete, own.entry, context, lookup)]


@dataclass(frozen=True)
class _GeneratedOrigin:
    """A field comes from the patch, or else the generator's template, or else the set's."""

    origin: Origin
    generator_path: FieldPath
    generator_template: dict[str, Any]
    patch: dict[str, Any]

    @property
    def file(self) -> str:
        return self.origin.file

    def locate(self, path: FieldPath) -> Location:
        return self.origin.locate(self._written_at(path))

    def trace(self, path: FieldPath) -> list[tuple[Document, FieldPath]]:
        written = self._written_at(path)
        return [] if written == _PATCH else self.origin.trace(written)

    def _written_at(self, path: FieldPath) -> FieldPath:
        if path and value_at(self.patch, path) is not ABSENT:
            return _PATCH
        overridden = path and value_at(self.generator_template, path) is not ABSENT
        return (*(self.generator_path if overridden else _TEMPLATE), *path)


def _without_blanks(value: dict[str, Any]) -> dict[str, Any]:
    """A generator's template must name the required fields, and leaves empty those that it does not override."""
    return {key: _without_blanks(item) if type(item) is dict else item for key, item in value.items() if item}


def _application(template: dict[str, Any], preserves_resources: bool) -> dict[str, Any]:
    metadata = {key: item for key, item in mapping(template, "metadata").items() if key in _METADATA}
    if not (preserves_resources or metadata.get("finalizers")):
        metadata["finalizers"] = [_FINALIZER]
    head = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application"}
    return head | {"metadata": metadata, "spec": template.get("spec")}


def _read_patch(patch: str | Unknown, limits: Limits) -> dict[str, Any]:
    if not patch or isinstance(patch, Unknown):
        return {}
    try:
        value = read_yaml(patch.encode(errors="replace"), limits)
    except ValueError as error:
        raise Refused(_PATCH, f"the rendered templatePatch cannot be read: {error}") from None
    parts = [value, *(dig(value, key) for key in ("metadata", "spec"))]
    if any(part is not None and type(part) is not dict for part in parts):
        raise Refused(_PATCH, "the rendered templatePatch, its metadata and its spec must be mappings")
    # It cannot move an Application to another namespace or project.
    fixed = {"metadata": "namespace", "spec": "project"}
    return {
        part: {key: item for key, item in value[part].items() if key != fixed[part]}
        for part in fixed
        if mapping(value, part)
    }


def _with_patch(application: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    """A strategic merge patch, in which only the finalizers are a list that merges."""
    patched: dict[str, Any] = _patched(application, patch)
    before, added = (dig(value, "metadata", "finalizers") for value in (application, patch))
    if type(before) is list and type(added) is list:
        patched["metadata"]["finalizers"] = added + [name for name in before if name not in added]
    return patched


def _patched(value: Any, patch: Any) -> Any:
    if type(patch) is not dict:
        return patch
    if patch.get("$patch") == "delete":
        return {}
    kept = value if type(value) is dict and patch.get("$patch") != "replace" else {}
    result = kept | {key: _patched(kept.get(key), item) for key, item in patch.items() if key != "$patch"}
    return {key: item for key, item in result.items() if item is not None or key not in patch}
