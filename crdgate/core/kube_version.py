"""A Kubernetes version, and the behaviour that depends on it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from crdgate.core.errors import CouldNotRun

OLDEST_MINOR = 11
NEWEST_BUNDLED_MINOR = 37
# Assumed where no version is set. Raising it would change what charts render, and refuse the APIs removed since.
DEFAULT_MINOR = 34


@dataclass(frozen=True, order=True, slots=True)
class KubeVersion:
    minor: int = DEFAULT_MINOR
    assumed: bool = field(default=False, compare=False)  # no version was configured; the cluster may run a newer one
    patch: int | None = field(default=None, compare=False)  # only charts ask for it

    @classmethod
    def parse(cls, text: str) -> KubeVersion:
        """Takes `1.34`, and versions as clusters print them: `v1.31.4`, `v1.30.5-eks-ce1d5eb`, `1.29+`."""
        match = re.fullmatch(r"v?1\.([0-9]{1,3})(?:\.(?:([0-9]{1,4})|x))?([-+].*)?", text.strip())
        if not match:
            raise CouldNotRun(f"{text!r} is not a Kubernetes version. Write it as 1.34 or v1.34.3.")
        if int(match[1]) < OLDEST_MINOR:
            raise CouldNotRun(f"Kubernetes {text} is older than 1.{OLDEST_MINOR}, the first that crdgate knows.")
        return cls(int(match[1]), patch=int(match[2]) if match[2] else None)

    def __str__(self) -> str:
        return f"1.{self.minor}"

    @property
    def with_patch(self) -> str:
        return str(self) if self.patch is None else f"{self}.{self.patch}"

    @property
    def runs_cel(self) -> bool:
        return self.minor >= 25

    @property
    def ratchets(self) -> bool:
        return self.minor >= 30
