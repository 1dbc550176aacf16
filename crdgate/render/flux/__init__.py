"""Renders Flux Kustomizations and HelmReleases."""

from crdgate.core.fields import mapping, text
from crdgate.render.flux.kustomization import render_kustomization
from crdgate.render.flux.release import render_release
from crdgate.render.flux.substitution import Variables, mark_unfilled, substitute
from crdgate.render.model import CannotRender, Context, ObjectIndex, Rendered, entry_of
from crdgate.render.sops import as_decrypted
from crdgate.source.objects import Manifest

__all__ = ["follow"]

_RENDERERS = {
    ("kustomize.toolkit.fluxcd.io", "Kustomization"): render_kustomization,
    ("helm.toolkit.fluxcd.io", "HelmRelease"): render_release,
}


def follow(manifest: Manifest, context: Context, lookup: ObjectIndex) -> list[Rendered]:
    """The object may be invalid: fields of the wrong type count as absent, and admission reports them."""
    render = _RENDERERS.get((manifest.group, manifest.kind))
    if render is None or not mapping(manifest.value, "spec"):
        return []
    try:
        rendered = render(_with_unknowns(manifest, context), context, lookup)
    except CannotRender as error:
        rendered = error.rendered
    rendered.entry = entry_of(manifest)
    remote = mapping(manifest.value, "spec", "kubeConfig")
    if name := text(remote, "secretRef", "name") or text(remote, "configMapRef", "name"):
        rendered.destination = f"{manifest.namespace}/{name}" if manifest.namespace else name
    return [rendered]


def _with_unknowns(manifest: Manifest, context: Context) -> Manifest:
    """Unless a Flux Kustomization rendered the object, whatever deploys it may still fill in its variables."""
    plain, parent = as_decrypted(manifest), manifest.app and manifest.app.manifest
    if parent and parent.kind == "Kustomization":
        return plain
    if context.variables:
        plain = substitute(plain, Variables(dict(context.variables), open=True), context.reader.limits)[0] or plain
    return mark_unfilled(plain)
