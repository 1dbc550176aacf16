"""Finds the objects that a Flux or Argo CD object refers to: its source, its values, its variables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from crdgate.source.objects import Manifest

ByKind = dict[tuple[str, str], list[Manifest]]
_Query = tuple[str, str, str | None, str | None]


def by_kind(manifests: Iterable[Manifest]) -> ByKind:
    index: ByKind = defaultdict(list)
    for manifest in manifests:
        index[manifest.group, manifest.kind].append(manifest)
    return dict(index)


class Index:
    """Looks among the objects that one root has rendered so far, then among the repository's files as written."""

    def __init__(self, written: Callable[[], ByKind], earlier: ByKind | None = None) -> None:
        """`earlier` is all that a first pass rendered, which holds what this pass has yet to reach."""
        self.rendered: ByKind = {}
        self._earlier, self._written = earlier or {}, written
        self._answers: list[tuple[_Query, list[Manifest]]] = []

    def add(self, manifests: Iterable[Manifest]) -> None:
        for kind, found in by_kind(manifests).items():
            self.rendered.setdefault(kind, []).extend(found)

    def find(self, group: str, kind: str, namespace: str | None, name: str) -> Manifest | None:
        return next(iter(self._ask((group, kind, namespace, name))), None)

    def every(self, group: str, kind: str) -> list[Manifest]:
        return self._ask((group, kind, None, None))

    @property
    def is_outdated(self) -> bool:
        """Whether something that was asked for has been rendered since."""
        return any(_values(self._answer(query)) != _values(given) for query, given in self._answers)

    def _ask(self, query: _Query) -> list[Manifest]:
        answer = self._answer(query)
        self._answers.append((query, answer))
        return answer

    def _answer(self, query: _Query) -> list[Manifest]:
        return _among(self._earlier, query) or _among(self.rendered, query) or _among(self._written(), query)


def _among(index: ByKind, query: _Query) -> list[Manifest]:
    group, kind, namespace, name = query
    found = index.get((group, kind), [])
    if name is None:
        return list(found)
    named = [each for each in found if each.name == name]
    exact = [each for each in named if each.namespace == namespace]
    matches = exact or [each for each in named if None in (namespace, each.namespace)]
    # Two that differ belong to two clusters, and neither may be taken for this one's.
    return matches[:1] if all(each.value == matches[0].value for each in matches) else []


def _values(manifests: list[Manifest]) -> list[object]:
    return [manifest.value for manifest in manifests]
