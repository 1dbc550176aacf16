"""A Kubernetes object on its way to a cluster, and the way back to where it was written."""

from __future__ import annotations

import hashlib
import marshal
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, Protocol

from crdgate.core.findings import FieldPath, Finding, Location, Problem, format_path
from crdgate.source.manifests import Document

# The fields whose values only the cluster knows, each with what stands there: "${REGION}". An empty text, as for
# ciphertext, needs no warning.
Unknown = Mapping[FieldPath, str]
_ALL_KNOWN: Unknown = MappingProxyType({})
ABSENT = object()  # what `value_at` gives where there is no such field


class Origin(Protocol):
    @property
    def file(self) -> str: ...

    def locate(self, path: FieldPath) -> Location: ...

    def trace(self, path: FieldPath) -> list[tuple[Document, FieldPath]]:
        """Each YAML document that sets this field, and its path there, the last word first. For editing them."""
        ...


@dataclass(frozen=True, slots=True)
class FileOrigin:
    """The origin of an object that has no line to point at or to edit."""

    file: str

    def locate(self, path: FieldPath) -> Location:
        return Location(self.file)

    def trace(self, path: FieldPath) -> list[tuple[Document, FieldPath]]:
        return []


@dataclass(eq=False)
class App:
    """What deploys objects: an Argo CD Application, a Flux Kustomization or HelmRelease, or an overlay or chart."""

    entry: str  # its name for users, the same in every commit: `apps/prod`, `HelmRelease shop/cache`
    _: KW_ONLY
    manifest: Manifest | None = None  # the Argo CD or Flux object, which says how it applies and prunes
    parent: App | None = None  # the app that deploys that object
    destination: str | None = None  # the cluster, where it is not the one that holds the app
    foreign: bool = False  # its objects come from a chart or a repository that is not this one
    pinned: bool = True  # False when they were fetched by a range or a branch, so that the cluster may run others
    recreates: bool = False  # a change to an immutable field makes the controller recreate the object
    is_root: bool = False  # nothing in the repository deploys it, so some other tool may still fill in its variables
    partial: bool = False  # its objects may be patches, so what they lack is no fault

    @cached_property
    def fingerprint(self) -> bytes:
        """Ask for it only once discovery has ended."""
        flags = self.foreign, self.pinned, self.recreates, self.is_root, self.partial
        owners = (each and each.fingerprint for each in (self.manifest, self.parent))
        return hashlib.sha256(repr((self.entry, self.destination, flags, *owners)).encode()).digest()


class Manifest:
    __slots__ = (
        "_fingerprint",
        "api_version",
        "app",
        "entry",
        "group",
        "kind",
        "name",
        "namespace",
        "origin",
        "unknown",
        "value",
        "version",
    )

    def __init__(
        self, value: dict[str, Any], origin: Origin, entry: str | None = None, unknown: Unknown = _ALL_KNOWN
    ) -> None:
        """Never change `value`: make another Manifest. `entry` names the app that rendered it."""
        self.value, self.origin, self.entry, self.unknown = value, origin, entry, unknown
        self.api_version: str = value["apiVersion"]
        self.kind: str = value["kind"]
        self.group, _, self.version = self.api_version.rpartition("/")
        metadata = value.get("metadata")
        if type(metadata) is not dict:
            metadata = {}
        self.name = _text(metadata.get("name")) or _text(metadata.get("generateName"))
        self.namespace = _text(metadata.get("namespace"))
        self.app: App | None = None  # None for an object that lies loose in a file
        self._fingerprint = b""

    @property
    def fingerprint(self) -> bytes:
        """The same for the same content in the same place and app, on whichever line."""
        if not self._fingerprint:
            # Format 2 writes equal values alike, whichever parts they share.
            content = marshal.dumps((self.value, dict(self.unknown), self.place, self.entry), 2)
            self._fingerprint = hashlib.sha256(content).digest()
        return self._fingerprint

    def traced_to(self, origin: Origin) -> Manifest:
        """The same rendered object, whose fields may have moved to other lines."""
        assert self.entry is not None
        copy = Manifest(self.value, origin, self.entry, self.unknown)
        copy._fingerprint = self.fingerprint if self.entry else b""
        return copy

    def copy(self) -> Manifest:
        return Manifest(self.value, self.origin, self.entry, self.unknown)

    def deployed_by(self, app: App) -> Manifest:
        """A copy, since two commits share what they render alike, though their apps may differ."""
        copy = self.copy()
        copy.app, copy._fingerprint = app, self.fingerprint + app.fingerprint
        return copy

    @property
    def identity(self) -> tuple[str, str, str | None, str | None]:
        """What a cluster knows it by."""
        return self.group, self.kind, self.namespace, self.name

    @property
    def place(self) -> str:
        """Tells apart two objects of one name."""
        return self.entry or self.origin.file

    @property
    def generated(self) -> bool:
        """The server makes up its name, so each apply creates another."""
        return self.name is None or not self.value["metadata"].get("name")

    def finding(self, problem: Problem, target: str | None = None, schema: str | None = None) -> Finding:
        location = self.origin.locate(problem.path)
        return Finding(
            rule=problem.rule,
            severity=problem.severity,
            new=problem.new,
            target=target,
            entry=self.entry,
            schema=schema,
            moved_to=format_path(problem.moved_to) if problem.moved_to else None,
            consequence=problem.consequence,
            downgrade=problem.downgrade,
            api_version=self.api_version,
            kind=self.kind,
            name=self.name,
            namespace=self.namespace,
            field=format_path(problem.field or problem.path) or None,
            message=problem.message,
            help=problem.help,
            file=location.file,
            line=location.line,
            column=location.column,
            frame=None if problem.secret else location.frame,
        )


def value_at(value: Any, path: FieldPath) -> Any:
    for step in path:
        if type(value) is dict:
            value = value.get(step, ABSENT)
        else:
            value = value[step] if type(value) is list and type(step) is int and step < len(value) else ABSENT
    return value


def _text(value: Any) -> str | None:
    return value if value and type(value) is str else None
