"""A built-in object after its trip through Go's types, which is how a policy gets it."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from crdgate.admission.decode import Decoder
from crdgate.cel.quantity import parse_quantity
from crdgate.schemas.model import Schema

# The schemas do not tell a pointer, which keeps false and 0, from a plain field, which omits them. These are plain.
_OMITS_ZERO = frozenset(
    "hostNetwork hostPID hostIPC readOnly stdin stdinOnce tty paused publishNotReadyAddresses unschedulable "
    "hostPort nodePort healthCheckNodePort targetPort minReadySeconds initialDelaySeconds timeoutSeconds "
    "periodSeconds successThreshold failureThreshold".split()
)
_KEEPS_EMPTY = frozenset(("storageClassName", "volumeAttributesClassName", "runtimeClassName", "apiGroup"))
_DECIMAL_SUFFIXES = dict(zip(range(-9, 19, 3), ("n", "u", "m", "", "k", "M", "G", "T", "P", "E"), strict=True))
_BINARY_SUFFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_MOST_DIGITS = 40


def through_go(value: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """A copy without unknown and omitted fields, with the fields that Go always writes, and canonical quantities."""
    encoded: dict[str, Any] = _encode(Decoder("", [], []).decode(value, schema, ()), schema)
    return encoded


def _encode(value: Any, schema: Schema) -> Any:
    if schema.raw.get("format") == "quantity":
        return canonical_quantity(str(value).strip())
    if type(value) is list and schema.items:
        return [_encode(item, schema.items) for item in value]
    if type(value) is not dict or schema.preserves_unknown:
        return value
    if schema.additional:
        return {key: _encode(item, schema.additional) for key, item in value.items()}
    given = {name: item for name, item in value.items() if not _is_omitted(name, item, schema)}
    fields = {name: schema.properties.declared[name]["default"] for name in schema.defaulted} | given
    return {name: _encode(item, child) for name, item in fields.items() if (child := schema.properties[name])}


def _is_omitted(name: str, value: Any, parent: Schema) -> bool:
    if value or (schema := parent.properties[name]) is None:
        return False
    if type(value) is dict:
        return schema.is_map
    if type(value) is str:
        return name not in _KEEPS_EMPTY
    is_csi = "volumeAttributes" in parent.properties.declared and "volumeHandle" not in parent.properties.declared
    return type(value) is list or (name in _OMITS_ZERO and not is_csi)


def canonical_quantity(text: str) -> str:
    """As the server writes it: 0.5 is 500m, and 1024Mi is 1Gi."""
    try:
        amount = parse_quantity(text)
    except ValueError:
        return text
    if not amount or abs(amount.adjusted()) > _MOST_DIGITS:
        return text if amount else "0"
    if text.endswith("i") and abs(amount) >= 1024 and amount == int(amount):
        number, step = int(amount), 0
        while number % 1024 == 0 and step < len(_BINARY_SUFFIXES) - 1:
            number, step = number // 1024, step + 1
        return f"{number}{_BINARY_SUFFIXES[step]}"
    number, power = int(amount * Decimal(10**9)), -9
    while number and number % 1000 == 0:
        number, power = number // 1000, power + 3
    if "e" in text.lower()[:-1] or power not in _DECIMAL_SUFFIXES:
        return f"{number}e{power}" if power else str(number)
    return f"{number}{_DECIMAL_SUFFIXES[power]}"
