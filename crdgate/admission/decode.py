"""Decoding into a Go struct, as the server does with metadata and with built-in kinds.

Unlike a CRD's schema, a struct takes null anywhere, as its zero value.
"""

from typing import Any

from crdgate.admission.outcome import Dropped, Refusal
from crdgate.admission.prune import copy_json
from crdgate.admission.words import JSON_TYPES, show, wrong_type
from crdgate.findings import FieldPath
from crdgate.schemas.formats import format_checker
from crdgate.schemas.model import Schema

_ZEROS: dict[str, Any] = {"string": "", "integer": 0, "number": 0, "boolean": False, "object": {}, "array": []}
_INTEGER_BITS = {"int32": 31, "int64": 63}


class Decoder:
    def __init__(self, rule: str, dropped: list[Dropped], refusals: list[Refusal]) -> None:
        self.rule, self.dropped, self.refusals = rule, dropped, refusals

    def decode(self, value: Any, schema: Schema, path: FieldPath) -> Any:
        """A copy of the value without unknown fields and nulls. What has the wrong type is noted and left out."""
        kind = type(value)
        if value is None or not schema.type:
            return copy_json(value)
        if JSON_TYPES[kind] != schema.type and not (kind is int and schema.type == "number"):
            return self.refuse(path, *wrong_type(schema.type, value))
        if kind is dict:
            return self._decode_object(value, schema, path)
        if kind is list and schema.items is not None:
            return [self._decode_item(item, schema.items, (*path, index)) for index, item in enumerate(value)]
        return self._decode_scalar(value, schema.raw["format"], path) if "format" in schema.raw else value

    def refuse(self, path: FieldPath, complaint: str, advice: str) -> Any:
        self.refusals.append(Refusal(path, complaint, advice, self.rule, blocks_rules=True))

    def _decode_object(self, value: dict[str, Any], schema: Schema, path: FieldPath) -> Any:
        if schema.additional is not None:
            return {name: self._decode_item(item, schema.additional, (*path, name)) for name, item in value.items()}
        if schema.preserves_unknown:
            return copy_json(value)
        decoded = {}
        for name, item in value.items():
            child = schema.properties[name]
            if child is None:
                self.dropped.append(Dropped((*path, name), item, schema))
            elif (item := self.decode(item, child, (*path, name))) is not None:
                decoded[name] = item
        return decoded

    def _decode_item(self, value: Any, schema: Schema, path: FieldPath) -> Any:
        decoded = self.decode(value, schema, path)
        return copy_json(_ZEROS.get(schema.type)) if decoded is None else decoded

    def _decode_scalar(self, value: Any, form: str, path: FieldPath) -> Any:
        if form in _INTEGER_BITS and not -(2 ** _INTEGER_BITS[form]) <= value < 2 ** _INTEGER_BITS[form]:
            return self.refuse(path, f"is {value}, which does not fit an {form}", "Use a smaller number.")
        if form == "date-time" and not _is_time(value):
            return self.refuse(path, f"is {show(value)}, which is not a time", "Write it as 2026-01-31T09:00:00Z.")
        return value


def _is_time(text: str) -> bool:
    check = format_checker("date-time")
    return bool(check and check(text)) and text == text.upper()
