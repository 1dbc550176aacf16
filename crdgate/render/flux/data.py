"""The ConfigMaps and Secrets from which Flux takes variables and values."""

import base64
from typing import Any

from crdgate.core.fields import mapping, text
from crdgate.render.flux.errors import is_unknown
from crdgate.render.model import ObjectIndex
from crdgate.render.sops import as_decrypted

_CIPHERTEXT = "ENC[AES256_GCM,"  # a generator can put an encrypted file, or a line of one, into a key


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
