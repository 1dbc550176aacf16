"""Lets a SOPS document be checked without its key: encrypted values count as unknown."""

from typing import Any

from crdgate.core.fields import strings
from crdgate.source.objects import Manifest


def is_encrypted(value: dict[str, Any]) -> bool:
    sops = value.get("sops")
    return type(sops) is dict and "mac" in sops


def as_decrypted(manifest: Manifest) -> Manifest:
    """The object as it is once decrypted: without `sops`, and with each encrypted value unknown."""
    if not is_encrypted(manifest.value):
        return manifest
    value = {key: item for key, item in manifest.value.items() if key != "sops"}
    encrypted = {path: "" for path, text in strings(value) if text.startswith("ENC[") and text.endswith("]")}
    return Manifest(value, manifest.origin, manifest.entry, {**manifest.unknown, **encrypted})
