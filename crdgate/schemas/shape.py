"""Whether a schema's keywords have the types that the rest of the engine takes for granted."""

from collections.abc import Callable, Iterator
from typing import Any

from crdgate.core.findings import FieldPath
from crdgate.schemas.patterns import compile_pattern

Shape = tuple[str, Callable[[Any], bool]]

_TEXT: Shape = ("a string", lambda value: type(value) is str)
_FLAG: Shape = ("a boolean", lambda value: type(value) is bool)
_COUNT: Shape = ("an integer", lambda value: type(value) is int)
_NUMBER: Shape = ("a number", lambda value: type(value) in (int, float))
_LIST: Shape = ("a list", lambda value: type(value) is list)
_MAP: Shape = ("an object", lambda value: type(value) is dict)
_NAMES: Shape = ("a list of strings", lambda value: type(value) is list and all(type(name) is str for name in value))
_PROSE = ("description", "title", "example", "externalDocs")
_TYPES = ("", "object", "array", "string", "integer", "number", "boolean")

_SHAPES: dict[str, Shape] = {
    "type": ("one of " + ", ".join(_TYPES[1:]), lambda value: value in _TYPES),
    "additionalProperties": ("a schema or a boolean", lambda value: type(value) in (dict, bool)),
    "items": ("one schema", _MAP[1]),
    **dict.fromkeys(("format", "pattern", "description", "x-kubernetes-list-type", "x-kubernetes-map-type"), _TEXT),
    **dict.fromkeys(("nullable", "exclusiveMinimum", "exclusiveMaximum", "uniqueItems"), _FLAG),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"), _COUNT),
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), _NUMBER),
    **dict.fromkeys(("enum", "allOf", "anyOf", "oneOf", "x-kubernetes-validations"), _LIST),
    **dict.fromkeys(("properties", "not"), _MAP),
    **dict.fromkeys(("required", "x-kubernetes-list-map-keys"), _NAMES),
    "x-kubernetes-preserve-unknown-fields": _FLAG,
    "x-kubernetes-embedded-resource": _FLAG,
    "x-kubernetes-int-or-string": _FLAG,
}
_RULE_SHAPES: dict[str, Shape] = {
    **dict.fromkeys(("rule", "message", "messageExpression", "reason", "fieldPath"), _TEXT),
    "optionalOldSelf": _FLAG,
}


def malformed_keywords(schema: Any, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    """Yields the place of each keyword that cannot be used, with what is wrong with it."""
    for at, node in subschemas(schema, path):
        yield from _misshapen(node, at, _SHAPES)
        if type(node) is not dict:
            continue
        if type(pattern := node.get("pattern")) is str:
            try:
                compile_pattern(pattern)
            except ValueError as error:
                yield (*at, "pattern"), f"is not a regular expression that Go can read: {error}"
        if type(rules := node.get("x-kubernetes-validations")) is list:
            for index, rule in enumerate(rules):
                yield from _misshapen(rule, (*at, "x-kubernetes-validations", index), _RULE_SHAPES)


def subschemas(schema: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """Yields a raw schema and all those inside it, each with its path in the CRD."""
    pending = [(path, schema)]
    while pending:
        at, node = pending.pop()
        if node is None:
            continue
        yield at, node
        if type(node) is not dict:
            continue
        for keyword, value in node.items():
            if type(value) is dict:
                if keyword == "properties":
                    pending += [((*at, keyword, name), child) for name, child in value.items()]
                elif keyword in ("items", "additionalProperties", "not"):
                    pending.append(((*at, keyword), value))
            elif type(value) is list and keyword in ("allOf", "anyOf", "oneOf"):
                pending += [((*at, keyword, index), child) for index, child in enumerate(value)]


def without_prose(schema: Any) -> Any:
    """A copy of a well-formed schema with no descriptions, titles or examples."""
    if type(schema) is list:
        return [without_prose(branch) for branch in schema]
    if type(schema) is not dict:
        return schema
    bare = {keyword: value for keyword, value in schema.items() if keyword not in _PROSE}
    for keyword in bare.keys() & {"items", "additionalProperties", "not", "allOf", "anyOf", "oneOf"}:
        bare[keyword] = without_prose(bare[keyword])
    if bare.get("properties"):
        bare["properties"] = {name: without_prose(child) for name, child in bare["properties"].items()}
    return bare


def _misshapen(node: Any, path: FieldPath, shapes: dict[str, Shape]) -> Iterator[tuple[FieldPath, str]]:
    if type(node) is not dict:
        yield path, "must be an object"
        return
    for keyword, value in node.items():
        shape = shapes.get(keyword)
        if shape and value is not None and not shape[1](value):
            yield (*path, keyword), f"must be {shape[0]}"
