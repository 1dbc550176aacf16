"""A snapshot, as a check uses it."""

from __future__ import annotations

import hashlib
import json
import marshal
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from crdgate.core.cache import PARSED
from crdgate.core.errors import CouldNotRun
from crdgate.core.kube_version import Release
from crdgate.schemas.catalog import Definition
from crdgate.schemas.sources.snapshot.file import damaged, unpack
from crdgate.schemas.sources.snapshot.shape import check_shape
from crdgate.source.objects import Manifest, Unwritten

if TYPE_CHECKING:
    from crdgate.schemas.builtin import Builtins


class Snapshot:
    def __init__(self, content: dict[str, Any], label: str) -> None:
        self._content, self.label = content, label
        self.release = Release.parse(content["kubernetes"])
        self.taken_at = datetime.fromisoformat(content["taken_at"]).astimezone(UTC)
        origin = Unwritten(label)
        self.definitions = [Definition(Manifest(crd, origin), label) for crd in content["definitions"]]
        # ValidatingAdmissionPolicies, their bindings and params, and every Namespace
        self.policies = [Manifest(each, origin) for each in content["policies"]]

    @cached_property
    def builtins(self) -> Builtins:
        from crdgate.schemas.builtin.live import LiveBuiltins

        return LiveBuiltins(self.release, self._content["schemas"], self.label)

    @property
    def weight(self) -> int:
        return PARSED * len(marshal.dumps(self._content))

    @cached_property
    def digest(self) -> str:
        """The same for two snapshots of a cluster that has not changed."""
        return hashlib.sha256(json.dumps({**self._content, "taken_at": ""}, sort_keys=True).encode()).hexdigest()


def read_snapshot(data: bytes, label: str) -> Snapshot:
    """`label` names it in errors and as a schema's source: "snapshot production"."""
    content = unpack(data, label)
    try:
        check_shape(content)
        return Snapshot(content, label)
    except (ValueError, OverflowError, CouldNotRun, RecursionError) as error:
        raise damaged(label, str(error).rstrip(".")) from None
