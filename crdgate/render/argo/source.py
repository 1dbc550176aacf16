"""One source of an Application, and the two simple kinds: a folder of manifests, and a kustomization."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from crdgate.core.errors import LeavesTree, TreeError
from crdgate.core.findings import Finding, Location, Skip, SkipCode
from crdgate.render.argo.fields import Fields, Within
from crdgate.render.argo.globs import matches
from crdgate.render.model import Context, Lookup, Rendered
from crdgate.render.repositories import Opened, open_repository
from crdgate.source.inputs import Input
from crdgate.source.objects import Manifest
from crdgate.source.trees.base import join

# Stands in for the commit, so that a render does not change with every commit.
_REVISION = "abcdef0123456789abcdef0123456789abcdef01"
_VARIABLE = re.compile(r"\$(?:(\$)|\{(\w+)\}|(\w+))", re.ASCII)
_FIXED_REVISION = re.compile(r"[0-9a-f]{7,40}|.*\d+\.\d+.*")


class LeftOut(Exception):
    """A source cannot be rendered. `rendered` says why."""

    def __init__(self, rendered: Rendered) -> None:
        self.rendered = rendered


@dataclass
class ApplicationSource:
    fields: Fields
    spec: Fields
    name: str
    entry: str
    context: Context
    lookup: Lookup
    incomplete: bool = False  # some of its settings are known only to the cluster
    inputs: set[str] = field(default_factory=set)

    @property
    def namespace(self) -> str | None:
        return self.spec.child("destination").text("namespace") or None

    def expand(self, text: str) -> str:
        """Fills in Argo CD's build environment, where any other variable is empty."""
        if "$" not in text:
            return text
        variables = {
            "ARGOCD_APP_NAME": self.name,
            "ARGOCD_APP_NAMESPACE": self.namespace or "",
            "ARGOCD_APP_PROJECT_NAME": self.spec.text("project"),
            "ARGOCD_APP_REVISION": _REVISION,
            "ARGOCD_APP_REVISION_SHORT": _REVISION[:7],
            "ARGOCD_APP_REVISION_SHORT_8": _REVISION[:8],
            "ARGOCD_APP_SOURCE_PATH": self.fields.text("path"),
            "ARGOCD_APP_SOURCE_REPO_URL": self.fields.text("repoURL"),
            "ARGOCD_APP_SOURCE_TARGET_REVISION": self.fields.text("targetRevision"),
            "KUBE_VERSION": str(self.context.kube_version),
        }
        return _VARIABLE.sub(lambda match: match[1] or variables.get(match[2] or match[3], ""), text)

    def open(self, fields: Fields, path: str) -> Opened:
        url, revision = fields.text("repoURL"), fields.text("targetRevision")
        opened = open_repository(url, revision, path, self.context, fields.at("repoURL"), self.entry)
        if isinstance(opened, Rendered):
            raise LeftOut(opened)
        if not opened.foreign and _FIXED_REVISION.fullmatch(revision):
            return Opened(opened.source, sure=False)  # that revision may have files which this one lacks
        return opened

    def resolve(self, opened: Opened, path: str, at: Location) -> str:
        try:
            return opened.source.tree.resolve(path)
        except TreeError as error:
            if (opened.sure and not self.incomplete) or isinstance(error, LeavesTree):
                raise self.failed(str(error), at) from None
            doubt = "it is not known whether it is needed" if opened.sure else "it may be in the revision named"
            raise self.unresolved(f"{error} in this commit, but {doubt}", at) from None

    def read(self, source: Input, path: str, at: Location) -> bytes:
        self.claim(source, [path])
        try:
            return source.tree.read(path, self.context.reader.limits.file_bytes)
        except TreeError as error:
            raise self.failed(str(error), at) from None

    def claim(self, source: Input, paths: list[str]) -> None:
        if source.tree is self.context.repository.tree:
            self.inputs.update(paths)

    def failed(self, cause: str, at: Location) -> LeftOut:
        message = f"Argo CD cannot render {self.entry}: {cause}."
        finding = Finding(rule="render.failed", message=message, help="Until it renders, none of it is deployed.")
        return self._left_out(finding.at(at), "render-failed", "a source that does not render")

    def unresolved(self, cause: str, at: Location) -> LeftOut:
        message = f"{self.entry} was not checked: {cause}."
        advice = "To check it, pipe `argocd app manifests` into `crdgate check -`."
        finding = Finding(rule="coverage.unresolved", severity="warning", message=message, help=advice)
        return self._left_out(finding.at(at), "unavailable", "a source that is out of reach")

    def _left_out(self, finding: Finding, code: SkipCode, reason: str) -> LeftOut:
        return LeftOut(
            Rendered(self.entry, findings=[finding], skips=[Skip(code=code, reason=reason, count=0, file=finding.file)])
        )


_SUFFIXES = (".yaml", ".yml", ".json", ".jsonnet")
_OPT_OUT = b"+argocd:skip-file-rendering"


def render_directory(source: ApplicationSource, files: Input, folder: str) -> Rendered:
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


def _opts_out(source: ApplicationSource, files: Input, path: str) -> bool:
    try:
        return _OPT_OUT in files.tree.read(path, source.context.reader.limits.file_bytes)
    except TreeError:
        return False  # the reader says what is wrong with it


_IMAGE = re.compile(r"(.*?)(?::([^:/@]*))?(?:@(.*))?", re.DOTALL)


def render_kustomization(source: ApplicationSource, files: Input, folder: str) -> Rendered:
    from crdgate.render.kustomize import build

    return build(
        files,
        folder,
        source.context,
        entry=source.entry,
        overlay=_overlay(source, files, folder) or None,
        overlay_origin=Within(source.fields.origin, (*source.fields.path, "kustomize")).locate,
        load_restrictions=_restricts_loading(source),
    )


def _overlay(source: ApplicationSource, files: Input, folder: str) -> dict[str, Any]:
    options = source.fields.child("kustomize")
    overlay: dict[str, Any] = {key: options.text(key) for key in ("namePrefix", "nameSuffix", "namespace")}
    overlay["images"] = [_image(source.expand(each)) for each in options.texts("images")]
    overlay["replicas"] = [
        {"name": each.text("name"), "count": _number(each.value.get("count"))} for each in options.children("replicas")
    ]
    if labels := {key: source.expand(value) for key, value in options.labels("commonLabels").items()}:
        reach = {
            "includeSelectors": not options.flag("labelWithoutSelector"),
            "includeTemplates": options.flag("labelIncludeTemplates"),
        }
        overlay["labels"] = [{"pairs": labels, **reach}]
    expand = source.expand if options.flag("commonAnnotationsEnvsubst") else str
    overlay["commonAnnotations"] = {key: expand(value) for key, value in options.labels("commonAnnotations").items()}
    overlay["patches"] = [each.value for each in options.children("patches")]
    overlay["components"] = [
        each
        for each in options.texts("components")
        if not options.flag("ignoreMissingComponents") or files.tree.kind(join(folder, each))
    ]
    return {key: value for key, value in overlay.items() if value}


def _image(text: str) -> dict[str, str]:
    """Reads `[name=]image[:tag][@digest]`."""
    name, _, image = text.rpartition("=")
    match = _IMAGE.fullmatch(image)
    assert match
    parts = {"name": name or match[1], "newName": name and match[1], "newTag": match[2], "digest": match[3]}
    return {key: value for key, value in parts.items() if value and value != "*"}


def _number(value: Any) -> Any:
    return int(value) if type(value) is str and re.fullmatch("[0-9]{1,9}", value) else value


def _restricts_loading(source: ApplicationSource) -> bool:
    """Only where the repository holds Argo CD's settings can it be known that they do not lift the restriction."""
    settings = source.lookup.find("", "ConfigMap", None, "argocd-cm")
    return settings is not None and "LoadRestrictionsNone" not in str(settings.value.get("data"))
