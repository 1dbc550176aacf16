"""Which of a repository's targets deploy to a cluster that it shares with others."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Seat:
    cluster: str
    targets: frozenset[str] = frozenset()  # listed as REPOSITORY#TARGET
    whole: bool = True  # listed without a target
    destinations: frozenset[str] = frozenset()
    elsewhere: frozenset[str] = frozenset()  # the names that stand for other clusters

    def among(self, names: Collection[str | None]) -> list[str | None]:
        """A whole repository brings the targets named for the cluster; with none, all that no other cluster claims."""
        known = self.targets | self.destinations | ({self.cluster} if self.whole else set())
        named: list[str | None] = [name for name in names if name in known]
        if not self.whole:
            return named
        return [name for name in names if name is None or name in named or not (named or name in self.elsewhere)]
