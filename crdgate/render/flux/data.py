"""The ConfigMaps and Secrets from which Flux takes variables and values."""

import base64
import dataclasses
import re
from collections.abc import Collection
from typing import Any

from crdgate.core.fields import mapping, text
from crdgate.core.findings import Finding, Problem
from crdgate.render.flux.errors import is_unknown
from crdgate.render.model import ObjectIndex, Rendered
from crdgate.render.sops import as_decrypted
from crdgate.source.objects import Manifest

_CIPHERTEXT = "ENC[AES256_GCM,"  # a generator can put an encrypted file, or a line of one, into a key
_MIN_SECRET_LENGTH = 3  # hiding every `1` would leave no message to read


def read_data(reference: Any, namespace: str | None, lookup: ObjectIndex) -> dict[str, str | None] | None:
    """Each key's text, or None where only the cluster knows it. None if the repository lacks the object."""
    kind = text(reference, "kind")
    found = lookup.find("", kind, namespace, text(reference, "name")) if kind in ("ConfigMap", "Secret") else None
    if found is None:
        return None
    holder = as_decrypted(found)
    data: dict[str, str | None] = {}
    for section in ("data", "stringData") if kind == "Secret" else ("data",):
        for key, written in mapping(holder.value, section).items():
            value = "" if written is None else written if isinstance(written, str) else None
            if value and kind == "Secret" and section == "data":
                value = _decode(value)
            hidden = value is None or _CIPHERTEXT in value or is_unknown(holder, (section, key))
            data[key] = None if hidden else value
    if "sops_mac" in data:  # an encrypted dotenv file
        return {key: value for key, value in data.items() if not key.startswith("sops_")}
    return data


def _decode(encoded: str) -> str | None:
    try:
        return base64.b64decode("".join(encoded.split()), validate=True).decode()
    except ValueError:
        return None


def mask_secrets(rendered: Rendered, secrets: Collection[str]) -> None:
    """Masks values that came from a Secret in the app's findings, and in later findings about its objects."""
    all_secrets = secrets_in(*rendered.manifests).union(secrets)
    maskable = sorted((secret for secret in all_secrets if len(secret) >= _MIN_SECRET_LENGTH), key=len, reverse=True)
    if maskable:
        pattern = re.compile("|".join(rf"(?<!\w){re.escape(secret)}(?!\w)" for secret in maskable))
        rendered.manifests = [_MaskedManifest(manifest, maskable, pattern) for manifest in rendered.manifests]
        rendered.findings = [_masked(pattern, finding) for finding in rendered.findings]


def secrets_in(*manifests: Manifest) -> set[str]:
    """The values of Secrets that went into these objects, and so may go into what they deploy."""
    return {secret for manifest in manifests if isinstance(manifest, _MaskedManifest) for secret in manifest.secrets}


class _MaskedManifest(Manifest):
    __slots__ = ("_pattern", "secrets")

    def __init__(self, manifest: Manifest, secrets: Collection[str], pattern: re.Pattern[str]) -> None:
        super().__init__(manifest.value, manifest.origin, manifest.entry, manifest.unknown)
        self.secrets, self._pattern = secrets, pattern

    def copy(self) -> Manifest:
        return _MaskedManifest(self, self.secrets, self._pattern)

    def finding(self, problem: Problem, target: str | None = None, schema: str | None = None) -> Finding:
        return _masked(self._pattern, super().finding(problem, target, schema))


def _masked(secrets: re.Pattern[str], finding: Finding) -> Finding:
    texts = {name: getattr(finding, name) for name in ("message", "help", "name", "namespace", "field")}
    hidden: dict[str, Any] = {name: secrets.sub("***", value) for name, value in texts.items() if value}
    return dataclasses.replace(finding, **hidden)
