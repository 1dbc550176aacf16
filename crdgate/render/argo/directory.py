"""Renders an Application's source that is a folder of YAML, JSON and Jsonnet files."""

from collections.abc import Iterator

from crdgate.core.errors import Dangling, TreeError
from crdgate.core.fields import text
from crdgate.core.findings import Location
from crdgate.core.limits import Limits
from crdgate.render.argo.fields import Fields
from crdgate.render.argo.jsonnet import render_jsonnet
from crdgate.render.argo.source import ApplicationSource
from crdgate.render.globs import matches
from crdgate.render.model import CannotRender, Rendered
from crdgate.source.inputs import Input
from crdgate.source.manifests import parse
from crdgate.source.trees import Tree

_SUFFIXES = (".yaml", ".yml", ".json", ".jsonnet")
_OPT_OUT = b"+argocd:skip-file-rendering"


def render_directory(source: ApplicationSource, files: Input, folder: str) -> Rendered:
    rendered, limits = Rendered(source.entry), source.context.reader.limits
    programs = []
    for path in _chosen(source.fields.child("directory"), files.tree, folder):
        if reason := _why_passed_over(files.tree, path, limits):
            rendered.skip("not-applied", reason, files.shown(path))
        elif path.endswith(".jsonnet"):
            programs.append(path)
        else:
            manifests, findings = source.context.reader.read(files, path)
            if not manifests and not any(finding.fails for finding in findings):
                if not (cause := _why_unreadable(path, files.tree.read(path, limits.file_bytes), limits)):
                    continue
                findings = source.failed(cause, Location(files.shown(path))).rendered.findings
            rendered.manifests += manifests
            rendered.findings += findings
        source.claim(files, [path])
    try:
        for path in programs:  # only up to the first failure, since each may take the whole time limit
            rendered.manifests += render_jsonnet(source, files, folder, path)
    except CannotRender as error:
        rendered.findings += error.rendered.findings
        rendered.skips += error.rendered.skips
        rendered.sources += error.rendered.sources
    return rendered


def _chosen(options: Fields, tree: Tree, folder: str) -> Iterator[str]:
    recurse, include, exclude = options.flag("recurse"), options.text("include"), options.text("exclude")
    suffixes = "" if options.flag("disableExtensionFilter") else _SUFFIXES
    for path in tree.walk(folder):
        name = path[len(folder) :].lstrip("/")
        if not name.endswith(suffixes) or ("/" in name and not recurse) or tree.kind(path) == "folder":
            continue
        if exclude and matches(exclude, name, across_folders=True):
            continue
        if not include or matches(include, name, across_folders=True):
            yield path


def _why_passed_over(tree: Tree, path: str, limits: Limits) -> str | None:
    try:
        return "marked for Argo CD to skip" if _OPT_OUT in tree.read(path, limits.file_bytes) else None
    except Dangling:
        return "a symlink to nothing, which Argo CD skips"
    except TreeError:
        return None  # reading it says what is wrong with it


def _why_unreadable(path: str, data: bytes, limits: Limits) -> str | None:
    """Argo CD passes over a file that holds no object, unless it is JSON or looks like a manifest."""
    parsed = parse(path, data, limits)
    if path.endswith(".json"):
        is_empty_list = [text(document.value, "kind").endswith("List") for document in parsed.documents] == [True]
        return None if is_empty_list else "it reads every JSON file in its folder, and this is no Kubernetes object"
    if parsed.has_content and all(key in parsed.text for key in ("apiVersion:", "kind:", "metadata:")):
        return "it reads every YAML file that mentions apiVersion, kind and metadata, and this is no Kubernetes object"
    return None
