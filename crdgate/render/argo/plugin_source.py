"""Renders a source that a plugin renders: by its plain call, or else as far as its files show."""

import contextlib
import posixpath
import re
from dataclasses import replace

from crdgate.core.errors import TreeError
from crdgate.core.fields import dig, strings
from crdgate.core.findings import FieldPath, Finding
from crdgate.render.argo.helm_source import render_chart, render_remote_chart
from crdgate.render.argo.plugin_commands import Call
from crdgate.render.argo.plugins import plugin_call
from crdgate.render.argo.source import ApplicationSource
from crdgate.render.layout import is_tool_settings
from crdgate.render.model import CannotRender, Rendered, kustomization_files
from crdgate.render.repositories import OpenedRepository
from crdgate.source.inputs import Input
from crdgate.source.manifests import is_manifest_name
from crdgate.source.objects import Manifest
from crdgate.source.trees.base import join

_NOT_RUN = "An Argo CD plugin renders it, which crdgate does not run"
# Those of argocd-vault-plugin, envsubst, template engines, vals and sed scripts.
_PLACEHOLDER = re.compile(r"<[^<>\s][^<>]*>|\$[{(A-Za-z_]|\{[{%]|ref\+\w+://|(__|%%|@@)\w+\1")
_TEMPLATE = re.compile(
    rb"\$[{(A-Z]|\{[{%]|<%|#@|<path:|%%\w"
)  # what may keep a file from being YAML until it is filled
_VAULT_PATH = re.compile(r"<path:[^<>#]+#[^<>]+>")
_VAULT_KEY = re.compile(r"<[^<>]+>")


def render_plugin(source: ApplicationSource, opened: OpenedRepository, folder: str) -> Rendered:
    files = opened.source
    call = plugin_call(source, files.tree, folder)
    if call and not (call.path.startswith(".") or files.tree.kind(join(folder, call.path))):
        call = None  # a URL, or a chart of a chart repository
    if call and not call.is_piped:
        return _render_call(source, call, opened, folder)

    rendered = _render_likely(source, call, opened, folder)
    paths = files.tree.walk(folder)
    source.claim(files, paths)
    unused = [path for path in paths if is_manifest_name(path) and not (rendered and path in rendered.inputs)]
    loose = _read_files(source, files, unused)
    if rendered:
        rendered.findings += loose.findings
    if opened.foreign:
        source.remotes.clear()
        source.note_unfetched(_NOT_RUN)
    rendered = rendered or loose
    rendered.manifests = [
        _with_unknown(manifest, dict.fromkeys(_placeholders(manifest, _PLACEHOLDER), ""))
        for manifest in rendered.manifests
    ]
    checked = (
        f"the output of its {call.tool} call was checked" if call else "its files were checked, as they are written"
    )
    return _not_run(source, rendered, f"only {checked}")


def render_packaged_chart(source: ApplicationSource) -> Rendered:
    call = plugin_call(source, None, "")
    if call and call.tool == "helm" and not call.is_piped and not call.path.strip("./"):
        return render_remote_chart(_with_helm(source, call, ""))
    source.note_unfetched(_NOT_RUN)
    return _not_run(source, Rendered(source.entry), "it was not checked")


def with_vault_placeholders(manifest: Manifest) -> Manifest:
    """argocd-vault-plugin takes a source that names no tool by these, and may be defined in another repository."""
    has_path = dig(manifest.value, "metadata", "annotations", "avp.kubernetes.io/path")
    return _with_unknown(manifest, _placeholders(manifest, _VAULT_KEY if has_path else _VAULT_PATH))


def _render_call(source: ApplicationSource, call: Call, opened: OpenedRepository, folder: str) -> Rendered:
    from crdgate.render.kustomize import build

    target = source.resolve(opened, posixpath.normpath(join(folder, call.path)), source.fields.at("plugin"))
    if call.tool == "helm":
        return render_chart(_with_helm(source, call, folder), opened, target)
    return build(opened.source, target, source.context.with_apis(call.apis), entry=source.entry, **call.options)


def _with_helm(source: ApplicationSource, call: Call, folder: str) -> ApplicationSource:
    """The source as it would be written without the plugin."""
    value_files = [f"/{join(folder, name)}" for name in call.options.get("valueFiles", ())]
    value = source.fields.value | {"helm": call.options | {"valueFiles": value_files}}
    return replace(source, fields=replace(source.fields, value=value), context=source.context.with_apis(call.apis))


def _render_likely(
    source: ApplicationSource, call: Call | None, opened: OpenedRepository, folder: str
) -> Rendered | None:
    """What the plugin most likely starts from. A failure counts only if the plugin surely makes that call."""
    if call:
        return _render_call(source, call, opened, folder)
    tree = opened.source.tree
    if kustomization_files(tree, folder):
        call = Call("kustomize", options={"load_restrictions": False})
    elif tree.kind(join(folder, "Chart.yaml")):
        call = Call("helm")
    else:
        return None
    with contextlib.suppress(CannotRender):
        rendered = _render_call(source, call, opened, folder)
        source.claim(opened.source, list(rendered.inputs))
        if not any(finding.fails for finding in rendered.findings):
            # The plugin may give a chart any values.
            return replace(rendered, pinned=rendered.pinned and call.tool != "helm")
    return None


def _read_files(source: ApplicationSource, files: Input, paths: list[str]) -> Rendered:
    """Each may be a patch, a template or a tool's settings."""
    rendered = Rendered(source.entry, partial=True)
    for path in paths:
        manifests, findings = source.context.reader.read(files, path)
        rendered.manifests += (manifest for manifest in manifests if not is_tool_settings(manifest))
        if findings and not _is_template(source, files, path):
            rendered.findings += (finding for finding in findings if finding.rule.startswith("yaml."))
    return rendered


def _is_template(source: ApplicationSource, files: Input, path: str) -> bool:
    try:
        return bool(_TEMPLATE.search(files.tree.read(path, source.context.reader.limits.file_bytes)))
    except TreeError:
        return False


def _placeholders(manifest: Manifest, pattern: re.Pattern[str]) -> dict[FieldPath, str]:
    found: dict[FieldPath, str] = {}
    for path, value in strings(manifest.value):
        for depth, text in enumerate((*path, value), 1):
            if type(text) is str and (match := pattern.search(text)):
                found[path[:depth]] = match[0]
    return found


def _with_unknown(manifest: Manifest, unknown: dict[FieldPath, str]) -> Manifest:
    return Manifest(manifest.value, manifest.origin, manifest.entry, {**unknown, **manifest.unknown})


def _not_run(source: ApplicationSource, rendered: Rendered, outcome: str) -> Rendered:
    name = source.fields.child("plugin").text("name")
    finding = Finding(
        rule="coverage.unresolved",
        severity="warning",
        message=f"{source.entry} uses {f'the plugin {name}' if name else 'a plugin'}, which is not run, so {outcome}.",
        help="If it only calls kustomize or helm, say so under `argocd.plugins` in .crdgate.yaml. "
        "Otherwise pipe `argocd app manifests` into `crdgate check -`.",
    )
    rendered.findings.insert(0, finding.at(source.fields.at("plugin")))
    return rendered.skip("unsupported", "rendered by an Argo CD plugin, which is not run", source.fields.origin.file)
