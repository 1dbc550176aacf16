"""The way back from a field of a built object to the line that set it."""

from __future__ import annotations

import dataclasses
from functools import cached_property
from typing import Any

from crdgate.core.fields import dig
from crdgate.core.findings import FieldPath, Location
from crdgate.render.kustomize.files import Spot
from crdgate.render.kustomize.lineage import Line, Lineage
from crdgate.render.kustomize.setters import Hit, pointer
from crdgate.source.manifests import Document


class BuiltOrigin:
    """Does no work until a field is asked for."""

    def __init__(self, built: dict[str, Any], lineage: Lineage, base: str | None) -> None:
        self._built, self._lineage, self._base = built, lineage, base

    @cached_property
    def file(self) -> str:
        return self._base or self._start.locate().file

    def locate(self, path: FieldPath) -> Location:
        spot = self._setter(path)
        location = spot.locate()
        # Only a document that says it is a Secret has its values masked, and a patch need not say so.
        if self._built.get("kind") == "Secret" and not (self._base and spot.document is self._start.document):
            return dataclasses.replace(location, frame=None)
        return location

    def trace(self, path: FieldPath) -> list[tuple[Document, FieldPath]]:
        """For a JSON patch that names the field or a part of it, the path leads to that `path` or `from`."""
        if self._line is None:
            return []
        spots: list[Spot] = []
        wanted = [str(step) for step in path]
        for index, step in enumerate(self._line.steps):
            if operation := self._line.operations.get(index):
                pointers = operation.at("from"), operation.at("path")
                spots += [each for each in pointers if each.value and pointer(each.value)[: len(path)] == wanted]
            if (hit := step(self._built, path)) and hit.depth == len(path) and hit.literal:
                spots.append(hit.spot)
        return [(spot.document, spot.path) for spot in reversed(spots) if spot.document]

    @cached_property
    def _line(self) -> Line | None:
        return self._lineage.find(self._built, self._base)

    @property
    def _start(self) -> Spot:
        return self._line.start if self._line else self._lineage.root.spot

    def _hits(self, path: FieldPath) -> list[Hit]:
        return [hit for step in (self._line.steps if self._line else ()) if (hit := step(self._built, path))]

    def _setter(self, path: FieldPath) -> Spot:
        hits = self._hits(path)
        hits = hits[max((index for index, hit in enumerate(hits) if hit.replaces), default=0) :]
        value = dig(self._built, *path)
        whole = [hit for hit in hits if hit.depth == len(path)]
        if whole and value is not None and not isinstance(value, dict):
            agreeing = [hit for hit in whole if not hit.literal or hit.spot.value == value]
            return (agreeing or whole)[-1].spot
        # A mapping, or a field that nothing sets, belongs to the first that wrote the most of its path.
        nearest = max(hits, key=lambda hit: hit.depth, default=None)
        return nearest.spot if nearest and nearest.depth else self._start
