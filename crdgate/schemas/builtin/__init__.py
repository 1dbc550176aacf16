"""The kinds that Kubernetes itself serves, release by release. docs/builtin-kinds.md says where they come from."""

from __future__ import annotations

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from crdgate.core.kube_version import NEWEST_BUNDLED_MINOR, KubeVersion
from crdgate.core.lifecycle import GROUPS, LIFECYCLES, Lifecycle
from crdgate.schemas.builtin.compact import BuiltinKind, Compact, kind_key

__all__ = ["OLDEST_BUNDLED_MINOR", "BuiltinKind", "Builtins", "builtins_for"]

OLDEST_BUNDLED_MINOR = 29
_STAGES = {"alpha": 0, "beta": 1, "": 2}


class Builtins:
    """What one release serves, counting APIs that are off by default."""

    def __init__(self, kube_version: KubeVersion) -> None:
        self._minor = min(max(kube_version.minor, OLDEST_BUNDLED_MINOR), NEWEST_BUNDLED_MINOR)
        self._served = {key for key, lifecycle in LIFECYCLES.items() if lifecycle.is_served(kube_version.minor)}
        self._found: dict[tuple[str, str, str], BuiltinKind] = {}
        self.source = f"Kubernetes 1.{self._minor}"
        self.is_live = False  # read from a cluster: what `find` lacks is not served, and no field is merely newer
        self.aggregated: frozenset[str] = frozenset()  # groups that may hold kinds with neither a CRD nor a schema
        self.stand_in: str | None = None
        if self._minor != kube_version.minor:
            self.stand_in = (
                f"The built-in schemas of {self.source} stood in for those of {kube_version}, which crdgate lacks."
            )

    def has_group(self, group: str) -> bool:
        """Whether the group is, or ever was, built in."""
        return group in GROUPS

    def lifecycle(self, group: str, version: str, kind: str) -> Lifecycle | None:
        """For a live cluster, whatever it serves is neither off, removed nor unknown."""
        return LIFECYCLES.get((group, version, kind))

    def kinds_in(self, group: str) -> list[str]:
        return sorted({kind for each, _, kind in self._served if each == group})

    def groups_with(self, kind: str) -> list[str]:
        return sorted({group for group, _, each in self._served if each == kind})

    def versions_of(self, group: str, kind: str) -> list[str]:
        """The served apiVersions, the most stable first."""
        versions = [version for in_group, version, of_kind in self._served if (in_group, of_kind) == (group, kind)]
        return [f"{group}/{each}".lstrip("/") for each in sorted(versions, key=_stability, reverse=True)]

    def find(self, group: str, version: str, kind: str) -> BuiltinKind | None:
        """None if the release does not serve it, or if it went before the oldest bundled release."""
        key = group, version, kind
        if key not in self._found and key in self._served and (entry := self._bundled_entry(kind_key(*key))):
            texts = _read_bundle(self._minor)["definitions"]
            self._found[key] = BuiltinKind(entry, lambda name: json.loads(texts[name]))
        return self._found.get(key)

    def _bundled_entry(self, key: str) -> dict[str, Any] | None:
        text = _read_bundle(self._minor)["kinds"].get(key)
        return json.loads(text) if text else None


@cache
def builtins_for(kube_version: KubeVersion) -> Builtins:
    return Builtins(kube_version)


def bundled(minor: int) -> Compact:
    """All of a bundled release, in the form that `compact` gives for a live cluster."""
    sections = _read_bundle(minor).items()
    return {section: {name: json.loads(text) for name, text in texts.items()} for section, texts in sections}


@cache
def _read_bundle(minor: int) -> dict[str, dict[str, str]]:
    """Each entry stays JSON text until it is used, since a run meets few of the kinds."""
    sections: dict[str, dict[str, str]] = {"kinds": {}, "definitions": {}}
    for line in Path(__file__).with_name("kinds.tsv").read_text(encoding="utf-8").splitlines():
        section, name, minors, text = line.split("\t")
        if str(minor) in minors.split(","):
            sections[section][name] = text
    return sections


def _stability(version: str) -> tuple[int, int, str]:
    _, major, stage, serial = re.split(r"v([0-9]+)([a-z]*)", version)
    return _STAGES[stage], int(major), serial
