"""Why a Flux object cannot be followed: it is wrong, or only the cluster knows a part of it."""

from __future__ import annotations

from crdgate.core.findings import FieldPath, Finding, Problem, Skip
from crdgate.render.model import Rendered
from crdgate.source.objects import Manifest


def entry_of(manifest: Manifest) -> str:
    return f"{manifest.kind} " + "/".join(filter(None, (manifest.namespace, manifest.name)))


def is_unknown(manifest: Manifest, path: FieldPath) -> bool:
    """Whether only the cluster knows the field, a part of it, or what holds it."""
    return any(each[: len(path)] == path[: len(each)] for each in manifest.unknown)


def warning(manifest: Manifest, path: FieldPath, message: str, help: str) -> Finding:
    return manifest.finding(Problem("coverage.unresolved", path, message, help, "warning"))


def failure(manifest: Manifest, path: FieldPath, message: str, help: str) -> Finding:
    return manifest.finding(Problem("render.failed", path, message, help))


class Stop(Exception):
    """Nothing can be rendered, for the reason in `rendered`."""

    def __init__(self, rendered: Rendered) -> None:
        super().__init__(rendered.entry)
        self.rendered = rendered


def unresolved(manifest: Manifest, path: FieldPath, cause: str, help: str) -> Stop:
    entry = entry_of(manifest)
    finding = warning(manifest, path, f"The objects of {entry} were not checked: {cause}.", help)
    skip = Skip(code="unavailable", reason="its Flux source is out of reach", count=0, file=finding.file)
    return Stop(Rendered(entry, findings=[finding], skips=[skip]))


def failed(manifest: Manifest, path: FieldPath, cause: str, help: str) -> Stop:
    entry = entry_of(manifest)
    return Stop(Rendered(entry, findings=[failure(manifest, path, f"Flux cannot build {entry}: {cause}.", help)]))


def require_known(manifest: Manifest, *paths: FieldPath) -> None:
    for path in paths:
        if is_unknown(manifest, path):
            advice = "Give the variable a value in the repository, or a default."
            raise unresolved(manifest, path, "only the cluster knows where they come from", advice)
