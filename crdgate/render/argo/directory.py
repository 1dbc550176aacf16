"""A source that is a folder of plain manifests."""

from crdgate.core.errors import TreeError
from crdgate.core.findings import Skip
from crdgate.render.argo.globs import matches
from crdgate.render.argo.source import Source
from crdgate.render.model import Rendered
from crdgate.source.inputs import Input
from crdgate.source.objects import Manifest

_SUFFIXES = (".yaml", ".yml", ".json", ".jsonnet")
_OPT_OUT = b"+argocd:skip-file-rendering"


def render_directory(source: Source, files: Input, folder: str) -> Rendered:
    options = source.fields.child("directory")
    recurse, include, exclude = options.flag("recurse"), options.text("include"), options.text("exclude")
    rendered = Rendered(source.entry)
    for path in files.tree.walk(folder):
        name = path[len(folder) :].lstrip("/")
        if not name.endswith(_SUFFIXES) or ("/" in name and not recurse) or files.tree.kind(path) == "folder":
            continue
        if exclude and matches(exclude, name, across_folders=True):
            continue
        if include and not matches(include, name, across_folders=True):
            continue
        source.claim(files, [path])
        if name.endswith(".jsonnet"):
            rendered.skips.append(
                Skip(code="unsupported", reason="Jsonnet, which is not rendered", count=0, file=files.shown(path))
            )
        elif _opts_out(source, files, path):
            reason = "marked for Argo CD to skip"
            rendered.skips.append(Skip(code="not-applied", reason=reason, count=0, file=files.shown(path)))
        else:
            manifests, findings = source.context.reader.read(files, path)
            rendered.manifests += (Manifest(each.value, each.origin, source.entry) for each in manifests)
            rendered.findings += findings
    return rendered


def _opts_out(source: Source, files: Input, path: str) -> bool:
    try:
        return _OPT_OUT in files.tree.read(path, source.context.reader.limits.file_bytes)
    except TreeError:
        return False  # the reader says what is wrong with it
