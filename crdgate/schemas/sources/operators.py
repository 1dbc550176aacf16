"""The table of known operators, in `operators.yaml`."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

from crdgate.schemas.sources.kinds import plural
from crdgate.source.manifests import parse


@dataclass(frozen=True, eq=False)
class Operator:
    """The head of `operators.yaml` explains the fields."""

    name: str
    repository: str
    groups: list[str]
    kinds: list[str] = field(default_factory=list)
    tag: str = "v{version}"
    asset: str = ""
    file: str = ""
    folder: str = ""
    each: list[str] = field(default_factory=lambda: ["{group}_{plural}.yaml"])
    since: str = "0.0.0"
    images: list[str] = field(default_factory=list)
    charts: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)

    @property
    def git_url(self) -> str:
        return f"https://github.com/{self.repository}"

    def ref(self, version: str) -> str:
        return self.tag.format(version=version)

    def covers(self, version: str) -> bool:
        return release_order(version) >= release_order(self.since)

    def whole_url(self, version: str) -> str | None:
        """The one file that holds all its CRDs, if there is one."""
        if self.asset:
            return f"{self.git_url}/releases/download/{self.ref(version)}/{self.asset.format(version=version)}"
        return self._raw_url(version, self.file) if self.file else None

    def urls(self, version: str, group: str, kind: str) -> list[str]:
        """The files that may hold a kind's CRD."""
        if whole := self.whole_url(version):
            return [whole]
        names = [each.format(group=group, plural=plural(kind), kind=kind.lower()) for each in self.each]
        return [self._raw_url(version, f"{self.folder}/{name}") for name in names]

    def _raw_url(self, version: str, path: str) -> str:
        return f"https://raw.githubusercontent.com/{self.repository}/{self.ref(version)}/{path}"


def release_order(version: str) -> list[int]:
    return [int(part) for part in version.partition("-")[0].split(".")]


@cache
def known_operators() -> list[Operator]:
    table = parse("operators.yaml", files("crdgate.schemas.sources").joinpath("operators.yaml").read_bytes())
    return [Operator(**entry) for entry in table.documents[0].value]


def operator_of(group: str, kind: str) -> Operator | None:
    owners = (each for each in known_operators() if group in each.groups and (not each.kinds or kind in each.kinds))
    return next(owners, None)
