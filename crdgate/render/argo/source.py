"""One source of an Application: what every kind of source needs, and the ways in which one is left out."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from crdgate.core.errors import LeavesTree, TreeError
from crdgate.core.findings import Finding, Location, Skip, SkipCode
from crdgate.render.argo.fields import Fields
from crdgate.render.model import Context, Lookup, Rendered
from crdgate.render.repositories import Opened, open_repository
from crdgate.source.inputs import Input

# Stands in for the commit, so that a render does not change with every commit.
_REVISION = "abcdef0123456789abcdef0123456789abcdef01"
_VARIABLE = re.compile(r"\$(?:(\$)|\{(\w+)\}|(\w+))", re.ASCII)
_FIXED_REVISION = re.compile(r"[0-9a-f]{7,40}|.*\d+\.\d+.*")


class LeftOut(Exception):
    """A source cannot be rendered. `rendered` says why."""

    def __init__(self, rendered: Rendered) -> None:
        self.rendered = rendered


@dataclass
class Source:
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
            "KUBE_VERSION": str(self.context.release),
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
