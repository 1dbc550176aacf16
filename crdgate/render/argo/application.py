"""Renders each source of an Application, and says where the objects go."""

import dataclasses
from typing import Any

from crdgate.core.errors import DownloadError, TreeError
from crdgate.core.fields import merged
from crdgate.render.argo.fields import Fields
from crdgate.render.argo.helm_source import render_chart, render_remote_chart
from crdgate.render.argo.source import ApplicationSource, render_directory, render_kustomization
from crdgate.render.helm.output import with_namespace
from crdgate.render.model import KUSTOMIZATION_NAMES, CannotRender, Context, ObjectIndex, Rendered, entry_of
from crdgate.source.downloads.artifacts import ArgoArtifact
from crdgate.source.inputs import Input
from crdgate.source.manifests import parse
from crdgate.source.objects import Manifest
from crdgate.source.trees.base import join

_LOCAL_CLUSTER = "in-cluster"
_LOCAL_SERVERS = ("https://kubernetes.default.svc", "https://kubernetes.default.svc.cluster.local")
_PLUGIN = "An Argo CD plugin renders it, which crdgate does not run"
_TOOLS = ("plugin", "helm", "kustomize", "directory")


def cluster_name(name: str, server: str) -> str:
    """The target name for an Application's destination."""
    server = server.rstrip("/")
    return name or (_LOCAL_CLUSTER if server.removesuffix(":443") in _LOCAL_SERVERS else server)


def follow_application(
    manifest: Manifest, context: Context, lookup: ObjectIndex, entry: str | None = None, incomplete: bool = False
) -> list[Rendered]:
    if manifest.name is None:
        return []
    entry = entry or entry_of(manifest)
    spec = Fields(manifest.value, manifest.origin).child("spec")
    destination = spec.child("destination")
    cluster = cluster_name(destination.text("name"), destination.text("server"))
    recreates = {"Force=true", "Replace=true"} <= set(spec.child("syncPolicy").texts("syncOptions"))
    results = []
    for fields in spec.children("sources") or [spec.child("source") or spec.child("sourceHydrator").child("drySource")]:
        only_a_ref = fields.text("ref") and not fields.text("path") and not fields.text("chart")
        if only_a_ref or not fields.text("repoURL"):
            continue
        source = ApplicationSource(fields, spec, manifest.name.rstrip("-"), entry, context, lookup, incomplete)
        try:
            if any(path[: len(fields.path)] == fields.path for path in manifest.unknown):
                raise source.unresolved("its source holds a value that only the cluster knows", fields.at())
            rendered = _render(source)
        except CannotRender as error:
            rendered = error.rendered
        except TreeError as error:
            rendered = source.failed(str(error), fields.at("path")).rendered
        results.append(
            dataclasses.replace(
                rendered,
                manifests=[
                    Manifest(with_namespace(manifest.value, source.namespace), manifest.origin, entry, manifest.unknown)
                    for manifest in rendered.manifests
                ],
                inputs=rendered.inputs | source.inputs,
                sources=tuple(dict.fromkeys((*rendered.sources, *source.remotes))),
                destination=cluster or None,
                recreates=recreates,
            )
        )
    _drop_overridden(results)
    return results


def _render(source: ApplicationSource) -> Rendered:
    fields = source.fields
    if fields.text("chart") or _is_chart_in_registry(source):
        if fields.value.get("plugin") is not None:
            source.note_unfetched(_PLUGIN)
            return _plugin(source)
        return render_remote_chart(source)
    path, at = fields.text("path"), fields.at("path")
    opened = source.open(fields, path)
    files, folder = opened.source, source.resolve(opened, path, at)
    if files.tree.kind(folder) != "folder":
        raise source.failed(f"{path} is a file, not a folder", at)
    _take_overrides(source, files, folder)
    tool = _tool(source, files, folder)
    if tool == "plugin":
        source.claim(files, files.tree.walk(folder))
        if opened.foreign:
            source.remotes.clear()
            source.note_unfetched(_PLUGIN)
        rendered = _plugin(source)
    elif tool == "helm":
        rendered = render_chart(source, opened, folder)
    elif tool == "kustomize":
        rendered = render_kustomization(source, files, folder)
    else:
        rendered = render_directory(source, files, folder)
    return dataclasses.replace(rendered, foreign=opened.foreign, pinned=rendered.pinned and opened.pinned)


def _is_chart_in_registry(source: ApplicationSource) -> bool:
    """Whether an `oci://` source is a packaged chart. If it cannot be fetched, its options tell."""
    fields = source.fields
    if not fields.text("repoURL").startswith("oci://") or fields.text("path").strip("./"):
        return False
    wanted = ArgoArtifact(fields.text("targetRevision"))
    try:
        return source.context.downloads.artifact(fields.text("repoURL"), wanted).is_chart
    except DownloadError:
        return bool(fields.child("helm"))


def _plugin(source: ApplicationSource) -> Rendered:
    reason = "rendered by an Argo CD plugin, which is not run"
    return Rendered(source.entry).skip("unsupported", reason, source.fields.origin.file)


def _take_overrides(source: ApplicationSource, files: Input, folder: str) -> None:
    for name in (".argocd-source.yaml", f".argocd-source-{source.name}.yaml"):
        if files.tree.kind(path := join(folder, name)) == "file":
            data = source.read(files, path, source.fields.at("path"))
            for document in parse(files.shown(path), data, source.context.reader.limits).documents:
                if type(document.value) is dict:
                    tools = {key: value for key, value in document.value.items() if key in _TOOLS}
                    source.fields = dataclasses.replace(source.fields, value=merged(source.fields.value, tools))


def _tool(source: ApplicationSource, files: Input, folder: str) -> str:
    fields = source.fields
    named = [tool for tool in _TOOLS if _is_set(fields.child(tool).value)]
    if len(named) > 1:
        raise source.failed(f"a source takes one tool, but this has {' and '.join(named)}", fields.at(named[-1]))
    if named:
        return named[0]
    if fields.value.get("plugin") is not None:
        return "plugin"
    if files.tree.kind(join(folder, "Chart.yaml")):
        return "helm"
    return "kustomize" if any(files.tree.kind(join(folder, name)) for name in KUSTOMIZATION_NAMES) else "directory"


def _is_set(value: Any) -> bool:
    """Argo CD takes `directory: {recurse: false}` for no options at all."""
    return any(map(_is_set, value.values())) if type(value) is dict else bool(value)


def _drop_overridden(results: list[Rendered]) -> None:
    """Where two sources give the same object, the later wins."""
    later: set[tuple[str | None, ...]] = set()
    for rendered in reversed(results):
        rendered.manifests = [own for own in rendered.manifests if own.generated or own.identity not in later]
        later.update(manifest.identity for manifest in rendered.manifests)
