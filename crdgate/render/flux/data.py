"""The ConfigMaps and Secrets from which Flux takes variables and values."""

from __future__ import annotations

import base64
import dataclasses
import re
from collections.abc import Collection
from typing import Any

from crdgate.core.fields import mapping, text
from crdgate.core.findings import Finding, Problem
from crdgate.render.flux.stops import is_unknown
from crdgate.render.model import Lookup, Rendered
from crdgate.render.sops import as_decrypted
from crdgate.source.objects import Manifest

_CIPHERTEXT = "ENC[AES256_GCM,"  # a generator can put an encrypted file, or a line of one, into a key
_SHORTEST_SECRET = 3  # hiding every `1` would leave no message to read


def read_data(reference: Any, namespace: str | None, lookup: Lookup) -> dict[str, str | None] | None:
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


def conceal(rendered: Rendered, secrets: Collection[str]) -> None:
    """Keeps values that came from a Secret out of the findings, now and later, about what was made from them."""
    every = secrets_in(*rendered.manifests).union(secrets)
    telling = sorted((each for each in every if len(each) >= _SHORTEST_SECRET), key=len, reverse=True)
    if telling:
        pattern = re.compile("|".join(rf"(?<!\w){re.escape(each)}(?!\w)" for each in telling))
        rendered.manifests = [_Discreet(each, telling, pattern) for each in rendered.manifests]
        rendered.findings = [_without(pattern, each) for each in rendered.findings]


def secrets_in(*manifests: Manifest) -> set[str]:
    """The values of Secrets that went into these objects, and so may go into what they deploy."""
    return {secret for each in manifests if isinstance(each, _Discreet) for secret in each.secrets}


class _Discreet(Manifest):
    __slots__ = ("_pattern", "secrets")

    def __init__(self, manifest: Manifest, secrets: Collection[str], pattern: re.Pattern[str]) -> None:
        super().__init__(manifest.value, manifest.origin, manifest.entry, manifest.unknown)
        self.secrets, self._pattern = secrets, pattern

    def copy(self) -> Manifest:
        return _Discreet(self, self.secrets, self._pattern)

    def finding(self, problem: Problem, target: str | None = None, schema: str | None = None) -> Finding:
        return _without(self._pattern, super().finding(problem, target, schema))


def _without(secrets: re.Pattern[str], finding: Finding) -> Finding:
    texts = {name: getattr(finding, name) for name in ("message", "help", "name", "namespace", "field")}
    hidden: dict[str, Any] = {name: secrets.sub("***", each) for name, each in texts.items() if each}
    return dataclasses.replace(finding, **hidden)
