"""SOPS documents are checked around their ciphertext."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from crdgate.core.findings import FieldPath
from crdgate.source.objects import Manifest


def is_encrypted(value: dict[str, Any]) -> bool:
    sops = value.get("sops")
    return type(sops) is dict and "mac" in sops


def as_decrypted(manifest: Manifest) -> Manifest:
    """The object as it is once decrypted: without `sops`, and with each encrypted value unknown."""
    if not is_encrypted(manifest.value):
        return manifest
    value = {key: each for key, each in manifest.value.items() if key != "sops"}
    unknown = {**manifest.unknown, **dict.fromkeys(_ciphertexts(value, ()), "")}
    return Manifest(value, manifest.origin, manifest.entry, unknown)


def _ciphertexts(value: Any, path: FieldPath) -> Iterator[FieldPath]:
    if isinstance(value, str):
        if value.startswith("ENC[") and value.endswith("]"):
            yield path
    elif isinstance(value, dict | list):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _ciphertexts(each, (*path, step))
