"""Which CRD judges which kind."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from crdgate.schemas.crd import Crd

GroupKind = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Definition:
    """A CRD, and where it came from."""

    group: str
    kind: str
    crd: Crd | None  # None when it is too broken to use
    source: str


class Catalog:
    def __init__(self, ranks: Iterable[Iterable[Definition]]) -> None:
        """`ranks` holds the sources from the most exact down. The first rank that has a kind decides it."""
        self._by_kind: dict[GroupKind, list[Definition]] = {}
        for rank in ranks:
            offered: dict[GroupKind, list[Definition]] = {}
            for definition in rank:
                rivals = offered.setdefault((definition.group, definition.kind), [])
                if not any(_same(definition, rival) for rival in rivals):
                    rivals.append(definition)
            self._by_kind = offered | self._by_kind

    def definitions(self, group: str, kind: str) -> list[Definition]:
        """None, one, or several that differ and rank alike."""
        return self._by_kind.get((group, kind), [])

    def kinds_in(self, group: str) -> list[str]:
        return sorted(kind for known, kind in self._by_kind if known == group)

    def groups_with(self, kind: str) -> list[str]:
        return sorted(group for group, known in self._by_kind if known == kind)


def _same(one: Definition, other: Definition) -> bool:
    return one.crd is not None and other.crd is not None and one.crd.substance == other.crd.substance
