"""What `.crdgate.yaml` says. Paths are normalised, and "" is the root. Lines take no part in comparisons."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING

from crdgate.config.source import CrdSource

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


@dataclass(frozen=True)
class TargetSettings:
    paths: tuple[str, ...] = ("",)
    kubernetes: str | None = None
    crds: tuple[CrdSource, ...] = ()
    line: int | None = dataclasses.field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Exemption:
    rule: str
    kind: str | None = None
    name: str | None = None
    namespace: str | None = None
    target: str | None = None
    field: str | None = None
    reason: str
    expires: date | None = None
    line: int | None = dataclasses.field(default=None, compare=False)


@dataclass(frozen=True)
class Settings:
    targets: dict[str, TargetSettings] = dataclasses.field(default_factory=dict)
    ignore: tuple[str, ...] = ()
    policies: tuple[str, ...] = ()
    rules: dict[str, str] = dataclasses.field(default_factory=dict)  # id or prefix* -> error, warning or off
    exemptions: tuple[Exemption, ...] = ()

    def ignores(self, path: str) -> bool:
        """Whether `ignore` covers a path from the root. End a folder's path with `/`."""
        return bool(self.ignore and path) and self._ignored.match_file(path.encode(errors="replace").decode())

    @cached_property
    def _ignored(self) -> GitIgnoreSpec:
        return compile_globs(self.ignore)

    def __getstate__(self) -> dict[str, object]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}


def compile_globs(globs: tuple[str, ...]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    # RE2 takes linear time, whatever a repository writes.
    return GitIgnoreSpec.from_lines(globs, backend="re2")
