"""The snapshot file: reading it, writing it, and validating its shape."""

from __future__ import annotations

import hashlib
import json
import marshal
import re
import zlib
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from crdgate.config import ArgoCluster
from crdgate.core.cache import PARSED_SIZE_FACTOR
from crdgate.core.errors import CouldNotRun
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.catalog import Definition
from crdgate.source.objects import FileOrigin, Manifest

if TYPE_CHECKING:
    from crdgate.schemas.builtin import Builtins

FORMAT_KEY = "crdgate_snapshot"
FORMAT = 1
UNPACKED_BYTES = 256 * 1024 * 1024
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
NAME_RULE = "A snapshot's name has up to 63 letters, digits, dots, hyphens and underscores."

_GZIP_MAGIC, _GZIP_WINDOW = b"\x1f\x8b", 31
_START = re.compile(rb'\s*\{\s*"%b"\s*:' % FORMAT_KEY.encode())

_KIND_KEY = re.compile(r"([a-z0-9.-]+/)?v[0-9]+((alpha|beta)[0-9]+)? \w+")
_CLUSTER_FIELDS: dict[str, type] = {"server": str, "project": str, "labels": dict, "annotations": dict}
_TYPE_NAMES = {dict: "a mapping", list: "a list", str: "text", bool: "true or false"}


class Snapshot:
    def __init__(self, content: dict[str, Any], label: str) -> None:
        self._content, self.label = content, label
        self.kube_version = KubeVersion.parse(content["kubernetes"])
        self.taken_at = datetime.fromisoformat(content["taken_at"]).astimezone(UTC)
        origin = FileOrigin(label)
        self.definitions = [Definition(Manifest(crd, origin), label) for crd in content["definitions"]]
        # ValidatingAdmissionPolicies, their bindings and params, and every Namespace
        self.policies = [Manifest(policy, origin) for policy in content["policies"]]
        self.argocd_clusters = {
            name: ArgoCluster(**{key: cluster[key] for key in _CLUSTER_FIELDS})
            for name, cluster in content.get("argocd_clusters", {}).items()
        }

    @cached_property
    def builtins(self) -> Builtins:
        from crdgate.schemas.builtin.live import LiveBuiltins

        return LiveBuiltins(self.kube_version, self._content["schemas"], self.label)

    @property
    def weight(self) -> int:
        return PARSED_SIZE_FACTOR * len(marshal.dumps(self._content))

    @cached_property
    def digest(self) -> str:
        """The same for two snapshots of a cluster that has not changed."""
        return hashlib.sha256(json.dumps({**self._content, "taken_at": ""}, sort_keys=True).encode()).hexdigest()


def read_snapshot(data: bytes, label: str) -> Snapshot:
    """Opens a snapshot file. `label`, such as "snapshot production", names it in errors and as a schema's source."""
    content = _unpack(data, label)
    try:
        _check_shape(content)
        return Snapshot(content, label)
    except (ValueError, OverflowError, CouldNotRun, RecursionError) as error:
        raise _damaged(label, str(error).rstrip(".")) from None


def is_snapshot(data: bytes) -> bool:
    """Whether data starts as a snapshot does. A damaged snapshot still counts."""
    if data.startswith(_GZIP_MAGIC):
        try:
            data = zlib.decompressobj(_GZIP_WINDOW).decompress(data[:4096], 256)
        except zlib.error:
            return False
    return bool(_START.match(data[:256]))


def pack(content: dict[str, Any], compress: bool = True) -> bytes:
    """Serializes a snapshot. The same content gives the same bytes, and the format's key comes first."""
    whole = {FORMAT_KEY: FORMAT, **json.loads(json.dumps(content, sort_keys=True))}
    if not compress:
        return json.dumps(whole, indent=1).encode() + b"\n"
    return zlib.compress(json.dumps(whole, separators=(",", ":")).encode(), wbits=_GZIP_WINDOW)


def _unpack(data: bytes, label: str) -> dict[str, Any]:
    if not is_snapshot(data):
        raise CouldNotRun(f"{label} is not a file that `crdgate snapshot` wrote.")
    try:
        content: dict[str, Any] = json.loads(_gunzip(data) if data.startswith(_GZIP_MAGIC) else data)
    except (zlib.error, ValueError, RecursionError) as error:
        raise _damaged(label, str(error)) from None
    number = content[FORMAT_KEY]
    if type(number) is not int or number < 1:
        raise _damaged(label, f"`{FORMAT_KEY}` is not a format's number")
    if number > FORMAT:
        raise CouldNotRun(f"{label} has format {number}, and this crdgate reads up to {FORMAT}. Upgrade crdgate.")
    return content


def _damaged(label: str, cause: str) -> CouldNotRun:
    return CouldNotRun(f"{label} is damaged: {cause}. Take it again with `crdgate snapshot`.")


def _gunzip(data: bytes) -> bytes:
    stream = zlib.decompressobj(_GZIP_WINDOW)
    text = stream.decompress(data, UNPACKED_BYTES + 1)
    if len(text) > UNPACKED_BYTES:
        raise ValueError(f"it unpacks to more than {UNPACKED_BYTES >> 20} MiB")
    if not stream.eof:
        raise ValueError("it is cut short")
    return text


def _check_shape(content: dict[str, Any]) -> None:
    """Raises ValueError for a malformed snapshot, so that no check fails on it later. Unknown keys are allowed."""
    _require(content, kubernetes=str, taken_at=str, definitions=list, policies=list, schemas=dict)
    for obj in content["definitions"] + content["policies"]:
        _require(obj, apiVersion=str, kind=str, metadata=dict)
        if (obj["apiVersion"], obj["kind"]) == ("v1", "Secret"):
            raise ValueError("it holds a Secret")
    _require({"argocd_clusters": {}} | content, argocd_clusters=dict)
    for cluster in content.get("argocd_clusters", {}).values():
        _require(cluster, **_CLUSTER_FIELDS)
        for texts in (cluster["labels"], cluster["annotations"]):
            _require(texts, **dict.fromkeys(texts, str))
    schemas = content["schemas"]
    _require(schemas, kinds=dict, definitions=dict, published=dict, aggregated=list)
    if not schemas["kinds"]:
        raise ValueError("it has no built-in kinds")
    _require_strings(schemas["aggregated"])
    for key, kind in schemas["kinds"].items():
        _require(kind, definition=str, plural=str, namespaced=bool)
        if not _KIND_KEY.fullmatch(key):
            raise ValueError(f"{key!r} is not an apiVersion and a kind")
        _check_schema({"$ref": kind["definition"]}, schemas["definitions"])
    for schema in schemas["definitions"].values():
        _check_schema(schema, schemas["definitions"])
    for constraints in schemas["published"].values():
        _require(constraints, required=list, enums=dict)
        for texts in (constraints["required"], *constraints["enums"].values()):
            _require_strings(texts)


def _check_schema(schema: Any, definitions: dict[str, Any]) -> None:
    if type(schema) is not dict or type(schema.get("properties", {})) is not dict:
        raise ValueError("a built-in schema is not a mapping")
    if "$ref" in schema and (type(schema["$ref"]) is not str or schema["$ref"] not in definitions):
        raise ValueError(f"the schema {schema['$ref']!r} is missing")
    inner = [schema[keyword] for keyword in ("items", "additionalProperties") if keyword in schema]
    for child in (*inner, *schema.get("properties", {}).values()):
        _check_schema(child, definitions)


def _require(value: Any, **fields: type) -> None:
    for name, expected in fields.items():
        if type(value) is not dict or type(value.get(name)) is not expected:
            raise ValueError(f"`{name}` is missing, or is not {_TYPE_NAMES[expected]}")


def _require_strings(value: Any) -> None:
    if type(value) is not list or any(type(item) is not str for item in value):
        raise ValueError("a list of names holds something else")
