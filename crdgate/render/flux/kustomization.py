"""Renders a Flux Kustomization: builds it, substitutes variables, then adds the common metadata."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any

from crdgate.core.fields import items, mapping, text
from crdgate.core.findings import FieldPath, Location
from crdgate.render import kustomize
from crdgate.render.flux.errors import failed, failure, require_known, warning
from crdgate.render.flux.mutators import may_add_variables
from crdgate.render.flux.scan import scan
from crdgate.render.flux.sources import FluxSource, SourceResolver
from crdgate.render.flux.substitution import (
    Variables,
    inherited_placeholders,
    mark_placeholders,
    mark_unfilled,
    read_variables,
    substitute,
)
from crdgate.render.model import Context, ObjectIndex, Rendered, entry_of, kustomization_files
from crdgate.render.sops import is_encrypted
from crdgate.source.manifests import Document
from crdgate.source.objects import Manifest, Origin

_TEXT_FIELDS = {"namespace": "targetNamespace", "namePrefix": "namePrefix", "nameSuffix": "nameSuffix"}
_NOT_LOCAL = re.compile(r"git::|gh:|ssh://|https?://|git@|github\.com[:/]|(file://)?/", re.IGNORECASE)


def render_kustomization(owner: Manifest, context: Context, lookup: ObjectIndex) -> Rendered:
    spec = owner.value["spec"]
    require_known(owner, ("spec", "path"), ("spec", "sourceRef"), ("spec", "components"))
    resolver = SourceResolver(owner, ("spec", "path"), context, lookup)
    source, folder = resolver.folder(spec.get("sourceRef"), owner.namespace, text(spec, "path"))
    _require_local_components(owner)
    rendered = source.claim(_build(owner, source, folder, context), context)
    if not mapping(spec, "decryption"):
        _warn_of_ciphertext(rendered)
    variables = read_variables(owner, lookup, context.variables)
    if any(map(variables.lacks_any, rendered.manifests)) and may_add_variables(lookup):
        if variables.expands:
            variables.open = True
        else:  # it may pass this Kustomization by, and then nothing is expanded
            rendered.manifests = [mark_unfilled(manifest) for manifest in rendered.manifests]
    inherited = inherited_placeholders(owner)
    if variables.expands:
        variables.values = dict.fromkeys(inherited) | variables.values
        _substitute(rendered, owner, variables, context)
    if inherited:
        rendered.manifests = [mark_placeholders(manifest, inherited) for manifest in rendered.manifests]
    rendered.manifests = [with_common_metadata(manifest, owner) for manifest in rendered.manifests]
    rendered.secrets |= variables.secrets
    return rendered


def with_common_metadata(manifest: Manifest, owner: Manifest) -> Manifest:
    metadata = dict(mapping(manifest.value, "metadata"))
    added: dict[FieldPath, FieldPath] = {}
    for section in ("labels", "annotations"):
        if common := mapping(owner.value, "spec", "commonMetadata", section):
            metadata[section] = {**mapping(metadata, section), **common}
            added.update({("metadata", section, key): ("spec", "commonMetadata", section, key) for key in common})
    if not added:
        return manifest
    unknown = {path: placeholder for path, placeholder in manifest.unknown.items() if path not in added}
    unknown.update({path: owner.unknown[there] for path, there in added.items() if there in owner.unknown})
    origin = _CommonMetadataOrigin(manifest.origin, owner.origin, added)
    return Manifest({**manifest.value, "metadata": metadata}, origin, manifest.entry, unknown)


@dataclass(frozen=True)
class _CommonMetadataOrigin:
    own: Origin
    owner: Origin
    added: dict[FieldPath, FieldPath]

    @property
    def file(self) -> str:
        return self.own.file

    def locate(self, path: FieldPath) -> Location:
        return self.owner.locate(self.added[path]) if path in self.added else self.own.locate(path)

    def trace(self, path: FieldPath) -> list[tuple[Document, FieldPath]]:
        return (self.owner.trace(self.added[path]) if path in self.added else []) + self.own.trace(path)


def _require_local_components(owner: Manifest) -> None:
    for index, component in enumerate(items(owner.value, "spec", "components")):
        if isinstance(component, str) and _NOT_LOCAL.match(component):
            advice = "Give a relative path, or list the component in the folder's kustomization.yaml."
            raise failed(owner, ("spec", "components", index), "a component must be local and relative", advice)


def _build(owner: Manifest, source: FluxSource, folder: str, context: Context) -> Rendered:
    def overlay_origin(path: FieldPath) -> Location:
        if not path or path[0] not in overlay:
            return owner.origin.locate(("spec", "path"))
        return owner.origin.locate(("spec", _TEXT_FIELDS.get(str(path[0]), path[0]), *path[1:]))

    def build(files: FluxSource) -> Rendered:
        return kustomize.build(
            files.input,
            folder,
            files.context(context),
            entry=scanned.entry,
            overlay=overlay,
            overlay_origin=overlay_origin,
            resources=resources,
            load_restrictions=False,
            enable_helm=False,
            for_flux=True,
        )

    scanned, packed = Rendered(entry_of(owner)), source.packed()
    overlay = _overlay(owner.value["spec"], packed, folder)
    resources = None
    if not kustomization_files(packed.input.tree, folder):
        resources = scan(source, folder, context, scanned)
        if not resources and "components" not in overlay:
            return scanned
    rendered = build(source)  # the whole tree's builds are cached, and seldom use a file that is left out
    if source.hides_any(inputs := rendered.inputs):
        rendered = build(packed)
        rendered.inputs |= inputs
    rendered.findings += scanned.findings
    rendered.skips += scanned.skips
    rendered.inputs |= scanned.inputs
    return rendered


def _overlay(spec: dict[str, Any], source: FluxSource, folder: str) -> dict[str, Any]:
    """The fields that Flux writes into the folder's kustomization."""
    overlay: dict[str, Any] = {name: text(spec, there) for name, there in _TEXT_FIELDS.items()}
    overlay["components"] = [
        component
        for component in items(spec, "components")
        if isinstance(component, str)
        and (
            spec.get("ignoreMissingComponents") is not True or source.input.tree.kind(posixpath.join(folder, component))
        )
    ]
    return {name: value for name, value in overlay.items() if value} | patches_and_images(spec)


def patches_and_images(holder: Any) -> dict[str, Any]:
    """Only the fields that Flux has: kustomize's others, such as a patch's `path`, never reach it."""
    patches = [
        {"patch": text(patch, "patch")} | ({"target": patch["target"]} if mapping(patch, "target") else {})
        for patch in items(holder, "patches")
        if text(patch, "patch")
    ]
    images = [
        {key: image[key] for key in ("name", "newName", "newTag", "digest") if text(image, key)}
        for image in items(holder, "images")
        if text(image, "name")
    ]
    return {name: value for name, value in (("patches", patches), ("images", images)) if value}


def _substitute(rendered: Rendered, owner: Manifest, variables: Variables, context: Context) -> None:
    if rendered.manifests and (invalid := variables.invalid_names):
        message = f"Flux cannot build {rendered.entry}: `{invalid[0]}` is not a valid name for a variable."
        advice = "Use letters, digits and underscores, and start with no digit."
        rendered.findings.append(failure(owner, ("spec", "postBuild", "substitute", invalid[0]), message, advice))
    results = [substitute(manifest, variables, context.reader.limits) for manifest in rendered.manifests]
    rendered.manifests = [manifest for manifest, _ in results if manifest is not None]
    if len(rendered.manifests) < len(results):
        rendered.skip("render-failed", "its variables cannot be substituted", owner.origin.file)
    rendered.findings += [finding for _, findings in results for finding in findings]


def _warn_of_ciphertext(rendered: Rendered) -> None:
    for manifest in rendered.manifests:
        if (manifest.group, manifest.kind) == ("", "Secret") and is_encrypted(manifest.value):
            message = f"This Secret is encrypted, but {rendered.entry} sets no decryption, so Flux may refuse it."
            advice = "Set spec.decryption.provider to sops there, unless the cluster adds it."
            rendered.findings.append(warning(manifest, ("sops",), message, advice))
