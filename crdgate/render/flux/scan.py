"""The resources that Flux lists for a folder with no kustomization file."""

from collections.abc import Iterator

from crdgate.core.findings import Finding, Skip
from crdgate.render.flux.sources import FluxSource
from crdgate.render.model import KUSTOMIZATION_NAMES, Context, Rendered
from crdgate.source.trees import Tree
from crdgate.source.trees.base import join

_SUFFIXES = (".yaml", ".yml")


def scan(source: FluxSource, folder: str, context: Context, notes: Rendered) -> list[str]:
    """Lists files, and folders that have a kustomization. Skips and findings go into `notes`."""
    tree, tracked = source.packed().input.tree, source.input.tree.walk(folder)
    kept = {path for path in tracked if path.endswith((*_SUFFIXES, *KUSTOMIZATION_NAMES)) and tree.kind(path) == "file"}
    resources = []
    for path in _walk(tree, folder, kept):
        if path not in kept or any(context.reader.read(source.input, path)):
            resources.append(path)
        elif context.reader.has_content(source.input, path):
            notes.findings.append(_not_kubernetes(source.input.shown(path), notes.entry, source.certain))
    for path in tracked:
        if path.endswith(_SUFFIXES) and path not in kept and source.input.tree.kind(path) == "file":
            notes.inputs.add(path)
            if objects := context.reader.read(source.input, path)[0]:
                reason, shown = "ignored by its Flux source", source.input.shown(path)
                notes.skips.append(Skip(code="not-applied", reason=reason, count=len(objects), file=shown))
    return resources


def _walk(tree: Tree, folder: str, kept: set[str]) -> Iterator[str]:
    for path in tree.children(folder):
        if path in kept and path.endswith(_SUFFIXES):
            yield path
        elif tree.kind(path) == "folder" and tree.resolve(path) == path:
            has_own = any(join(path, name) in kept for name in KUSTOMIZATION_NAMES)
            yield from [path] if has_own else _walk(tree, path, kept)


def _not_kubernetes(file: str, entry: str, certain: bool) -> Finding:
    return Finding(
        rule="render.failed" if certain else "coverage.unresolved",
        severity="error" if certain else "warning",
        file=file,
        message=f"Flux cannot build {entry}: it reads every YAML file in its folder, and this is no Kubernetes object.",
        help="List the file in .sourceignore, or add a kustomization.yaml that names the manifests.",
    )
