"""The files that a build reads, and places in them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from crdgate.core.cache import PARSED_SIZE_FACTOR, MemoryCache, cached
from crdgate.core.fields import dig
from crdgate.core.findings import FieldPath, Location
from crdgate.core.limits import Limits
from crdgate.render.model import KUSTOMIZATION_NAMES
from crdgate.source.manifests import Document, ParsedFile, parse
from crdgate.source.trees import Tree
from crdgate.source.trees.base import join

_LITERAL_BLOCK = re.compile(r"(?::|^\s*-) +(?:&\S+ +)?\|[-+\d]* *(?:#.*)?$")


def is_kustomization_name(path: str) -> bool:
    return path.rpartition("/")[2] in KUSTOMIZATION_NAMES


def kustomization_file(tree: Tree, folder: str) -> str | None:
    return next(iter(kustomization_files(tree, folder)), None)


def kustomization_files(tree: Tree, folder: str) -> list[str]:
    return [path for name in KUSTOMIZATION_NAMES if tree.kind(path := join(folder, name)) == "file"]


@dataclass(frozen=True)
class Spot:
    """A value, and where it was written. An inline patch is a `document` of its own."""

    value: Any
    where: Callable[[FieldPath], Location]
    document: Document | None = None
    path: FieldPath = ()

    @classmethod
    def of(cls, document: Document) -> Spot:
        return cls(document.value, document.locate, document)

    def at(self, *path: str | int) -> Spot:
        return Spot(dig(self.value, *path), self.where, self.document, (*self.path, *path))

    def items(self, *path: str | int) -> list[Spot]:
        listed = self.at(*path)
        return [listed.at(index) for index in range(len(listed.value))] if isinstance(listed.value, list) else []

    def locate(self) -> Location:
        return self.where(self.path)

    def matching(self, pattern: str) -> Iterator[Spot]:
        """The fields that `a.*.b` names. Go matches keys in any case, so `Resources` is loaded too."""
        step, _, rest = pattern.partition(".")
        if step == "*":
            found = self.items()
        else:
            keys = self.value if isinstance(self.value, dict) else ()
            found = [self.at(key) for key in keys if key.casefold() == step.casefold()]
        for spot in found:
            yield from spot.matching(rest) if rest else (spot,)

    def embedded(self, limits: Limits) -> list[Spot]:
        """The YAML documents in this text. In a `|` block each field has its own line, else all share the key's."""
        if not isinstance(self.value, str):
            return []
        key, lines = self.locate(), self.value.split("\n")
        shown = key.frame.lines[key.line - key.frame.first_line :] if key.frame and key.line else ()
        if key.line and len(shown) > 1 and _LITERAL_BLOCK.search(shown[0]) and shown[1].strip():
            margin = " " * (_indent(shown[1]) - _indent(lines[0]))
            text = "\n" * key.line + "\n".join(line if line.startswith("---") else margin + line for line in lines)
            return [Spot.of(each) for each in parse(key.file, text.encode(), limits).documents]
        return [
            Spot(each.value, lambda _: key, each) for each in parse(key.file, self.value.encode(), limits).documents
        ]


class File:
    """Read and parsed when first asked for. `data` may raise `TreeError`."""

    def __init__(self, shown: str, read: Callable[[], bytes], limits: Limits, cache: MemoryCache | None = None) -> None:
        self.shown, self._read, self._limits, self._cache = shown, read, limits, cache

    @cached_property
    def data(self) -> bytes:
        data = self._read()
        self._read = lambda: data  # a file that is remembered must not keep its tree alive
        return data

    @cached_property
    def parsed(self) -> ParsedFile:
        read = partial(parse, self.shown, self.data, self._limits)
        return cached(self._cache, ("parsed", self.shown, self.data), read, PARSED_SIZE_FACTOR * len(self.data))

    def spots(self) -> list[Spot]:
        return [Spot.of(document) for document in self.parsed.documents]


def without_lists(spots: list[Spot]) -> list[Spot]:
    """Each `List` gives way to its items."""
    found = []
    for spot in spots:
        if str(dig(spot.value, "kind")).endswith("List") and "items" in spot.value:
            found += without_lists(spot.items("items"))
        else:
            found.append(spot)
    return found


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
