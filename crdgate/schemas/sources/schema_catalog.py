"""A folder or a site of JSON Schemas, laid out as `GROUP/KIND_VERSION.json`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from crdgate.core.errors import CouldNotRun, NotFetched, NotFound, TreeError, Unavailable
from crdgate.render.model import Context
from crdgate.schemas.catalog import Definition
from crdgate.schemas.model import RawSchema
from crdgate.schemas.sources.json_schema import synthetic_crd, to_crd_schema
from crdgate.schemas.sources.kinds import ApiKind, is_well_formed
from crdgate.source.objects import Manifest, Unwritten
from crdgate.source.trees import FolderTree

PUBLIC_CATALOG = "https://raw.githubusercontent.com/datreeio/CRDs-catalog/main"
SOURCE = "schema catalog"

_OPENSHIFT_FOLDER = "openshift/v4.15-strict"  # a site cannot be listed, so the release is named


class SchemaCatalog:
    def __init__(self, place: str | None, context: Context) -> None:
        """`place` is a folder or a URL; None stands for the public catalog."""
        self._context, self._named = context, place is not None
        self._place = (place or PUBLIC_CATALOG).rstrip("/")
        self._reachable = True
        self._folder: FolderTree | None = None
        if place is not None and not re.match("https?://", place):
            if not place or not Path(place).is_dir():
                raise CouldNotRun(f"the catalog {place!r} is neither a folder nor an http or https URL.")
            self._folder = FolderTree(Path(place).resolve())

    def definitions(self, wanted: Iterable[ApiKind]) -> list[Definition]:
        found: dict[tuple[str, str], dict[str, RawSchema]] = {}
        for group, version, kind in sorted(filter(is_well_formed, wanted)):
            if (schema := self._schema(group, version, kind)) is not None:
                found.setdefault((group, kind), {})[version] = to_crd_schema(schema)
        return [
            Definition(Manifest(synthetic_crd(group, kind, schemas), Unwritten(SOURCE)), SOURCE, exact=False)
            for (group, kind), schemas in found.items()
        ]

    def _schema(self, group: str, version: str, kind: str) -> dict[str, Any] | None:
        for path in _paths(group, version, kind):
            try:
                schema = json.loads(self._read(path) or b"null")
            except (ValueError, RecursionError):
                continue
            if type(schema) is dict and schema:  # an empty one would pass anything as checked
                return schema
        return None

    def _read(self, path: str) -> bytes | None:
        try:
            if self._folder is not None:
                return self._folder.read(path, self._context.reader.limits.file_bytes)
            if self._reachable:
                return self._context.downloads.file(f"{self._place}/{path}", None, named=self._named)
        except (TreeError, NotFound, NotFetched):
            pass
        except Unavailable:
            self._reachable = False  # each further kind would sit through the same retries
        return None


def _paths(group: str, version: str, kind: str) -> Iterator[str]:
    yield f"{group}/{kind.lower()}_{version}.json"
    if group.endswith(".openshift.io"):
        yield f"{_OPENSHIFT_FOLDER}/{kind.lower()}_{group}_{version}.json"
