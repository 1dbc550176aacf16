"""Converts a JSON Schema back into a CRD's schema, so that objects are validated as the API server would.

What a CRD cannot express is left out, always in a way that accepts more.
"""

from typing import Any
from urllib.parse import unquote

from crdgate.schemas.catalog import plural
from crdgate.schemas.crd import CRD_GROUP, CRD_KIND, SCOPE_ASSUMED, malformed_keywords
from crdgate.schemas.model import RawSchema

_PRESERVE, _INT_OR_STRING = "x-kubernetes-preserve-unknown-fields", "x-kubernetes-int-or-string"
_COPIED = frozenset(
    "description default enum format pattern nullable required multipleOf "
    "minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems minProperties "
    "maxProperties x-kubernetes-validations x-kubernetes-list-type x-kubernetes-list-map-keys x-kubernetes-map-type "
    f"x-kubernetes-embedded-resource {_PRESERVE} {_INT_OR_STRING}".split()
)
_BEYOND_CRDS = frozenset(
    "patternProperties propertyNames dependencies dependentRequired dependentSchemas contains prefixItems if".split()
)
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_MAX_DEPTH = 100
_MAX_NODES = 100_000  # references can multiply a small file without end


def synthetic_crd(group: str, kind: str, schemas: dict[str, RawSchema]) -> dict[str, Any]:
    """Builds a CRD around the schemas. They give no scope or subresources, so the most permissive are assumed."""
    versions = [
        {
            "name": version,
            "served": True,
            "storage": index == 0,
            "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": schema},
        }
        for index, (version, schema) in enumerate(schemas.items())
    ]
    names = {"kind": kind, "plural": plural(kind)}
    return {
        "apiVersion": f"{CRD_GROUP}/v1",
        "kind": CRD_KIND,
        "metadata": {"name": f"{names['plural']}.{group}", "labels": {SCOPE_ASSUMED: "true"}},
        "spec": {"group": group, "names": names, "scope": "Namespaced", "versions": versions},
    }


def to_crd_schema(document: dict[str, Any]) -> RawSchema:
    schema = _Converter(document).convert(document, 0, (), in_branch=False)
    schema["type"] = "object"
    if "properties" in schema:
        schema["properties"]["metadata"] = _metadata(schema["properties"].get("metadata", {}))
    if "required" in schema:  # the server ignores status on every write of the object itself
        schema["required"] = [name for name in schema["required"] if name != "status"]
    return schema


def _metadata(schema: RawSchema) -> RawSchema:
    """A CRD may restrict only the name. The rest of the metadata has the server's own rules."""
    names = {name: child for name, child in schema.get("properties", {}).items() if name in ("name", "generateName")}
    return {"type": "object", "properties": names} if names else {"type": "object"}


class _Converter:
    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document
        self.nodes = 0
        self.losses = 0  # how many restrictions were left out so far

    def convert(self, node: Any, depth: int, references: tuple[str, ...], *, in_branch: bool) -> RawSchema:
        """Converts one node. `in_branch` means below a combinator, where a schema validates but does not prune."""
        self.nodes += 1
        node, references = self._resolved(node, references)
        if type(node) is not dict or depth > _MAX_DEPTH:
            self.losses += 1
            return {} if in_branch else {_PRESERVE: True, "nullable": True}

        schema = self._own_keywords(node)
        self.losses += not _BEYOND_CRDS.isdisjoint(node) or (in_branch and "additionalProperties" in node)

        def inner(child: Any, in_branch: bool = in_branch) -> RawSchema:
            return self.convert(child, depth + 1, references, in_branch=in_branch)

        if type(node.get("properties")) is dict:
            schema["properties"] = {
                name: inner(child)
                for name, child in node["properties"].items()
                if child is not False  # the usual converter takes a field called `properties` for the keyword
            }
            for name, child in schema["properties"].items():
                # An optional null is dropped or defaulted, which is why JSON Schemas list it as a type.
                if name not in schema.get("required", ()) and "null" in _types(node["properties"][name]):
                    child.pop("nullable", None)
        if type(node.get("additionalProperties")) is dict and node["additionalProperties"]:
            schema["additionalProperties"] = inner(node["additionalProperties"])
        if "items" in node:
            schema["items"] = inner(node["items"])

        for keyword in (*_COMBINATORS, "not"):
            branches = [node[keyword]] if keyword == "not" and keyword in node else node.get(keyword)
            if type(branches) is not list or not branches or _is_int_or_string(branches):
                continue
            before = self.losses
            converted = [inner(branch, in_branch=True) for branch in branches]
            # A branch that lost a restriction matches too much, which `oneOf` and `not` would turn into a refusal.
            if self.losses == before or keyword in ("allOf", "anyOf"):
                schema[keyword] = converted[0] if keyword == "not" else converted
            elif keyword == "oneOf":
                schema.setdefault("anyOf", converted)

        if not in_branch and _is_open(node, schema):
            schema[_PRESERVE] = True
        return schema

    def _own_keywords(self, node: dict[str, Any]) -> RawSchema:
        schema = {keyword: value for keyword, value in node.items() if keyword in _COPIED and value is not None}
        if "const" in node:
            schema["enum"] = [node["const"]]
        for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if type(schema.get(exclusive)) in (int, float):
                schema[bound], schema[exclusive] = schema[exclusive], True

        types = _types(node)
        if "null" in types:
            schema["nullable"] = True
        types.discard("null")
        if (
            types == {"integer", "string"}
            or node.get("format") == "int-or-string"
            or any(_is_int_or_string(node.get(keyword)) for keyword in ("oneOf", "anyOf"))
        ):
            schema[_INT_OR_STRING] = True
            schema.pop("format", None)
        elif len(types) == 1:
            schema["type"] = types.pop()
        elif types:
            schema["allOf"] = [{"anyOf": [{"type": name} for name in sorted(types)]}]
        elif "type" in node:
            schema["enum"] = [None]

        for path, _ in list(malformed_keywords(schema, ())):
            self.losses += 1
            schema.pop(str(path[0]), None)
        return schema

    def _resolved(self, node: Any, references: tuple[str, ...]) -> tuple[Any, tuple[str, ...]]:
        """Returns the node with its `$ref` filled in, or None if the reference loops or leads to another file."""
        while type(node) is dict:
            only = node.get("allOf")
            if type(only) is list and len(only) == 1 and type(only[0]) is dict and "$ref" in only[0]:
                node = only[0] | {keyword: value for keyword, value in node.items() if keyword != "allOf"}
            reference = node.get("$ref")
            if type(reference) is not str:
                break
            if reference in references or self.nodes > _MAX_NODES or not reference.startswith("#/"):
                return None, references
            self.nodes += 1
            target: Any = self.document
            for step in unquote(reference).split("/")[1:]:
                target = target.get(step.replace("~1", "/").replace("~0", "~")) if type(target) is dict else None
            if type(target) is not dict:
                return None, references
            node = target | {keyword: value for keyword, value in node.items() if keyword != "$ref"}
            references = (*references, reference)
        return node, references


def _types(node: Any) -> set[str]:
    given = node.get("type") if type(node) is dict else None
    return {name for name in (given if type(given) is list else [given]) if type(name) is str}


def _is_int_or_string(branches: Any) -> bool:
    if type(branches) is not list or not all(type(branch) is dict and set(branch) == {"type"} for branch in branches):
        return False
    return {name for branch in branches for name in _types(branch)} - {"null"} == {"integer", "string"}


def _is_open(node: dict[str, Any], schema: RawSchema) -> bool:
    """Whether fields that the schema does not list may be meant to stay."""
    if schema.get("type") == "array":
        return "items" not in schema
    if schema.get(_INT_OR_STRING) or schema.get("type", "object") != "object" or "additionalProperties" in schema:
        return False
    if not schema.get("properties") or "patternProperties" in node or "if" in node:
        return True
    if node.get("additionalProperties") in (True, {}):
        return True
    branches = [branch for keyword in _COMBINATORS for branch in schema.get(keyword, ())]
    return any(not branch or branch.get("properties", {}).keys() - schema["properties"].keys() for branch in branches)
