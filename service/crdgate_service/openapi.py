"""The OpenAPI document: openapi.json for the routes that only programs use, and the rest from the sections' types."""

import inspect
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from crdgate_service.routing import API, Download, Operation

_VARIABLE = re.compile(r"<(?:(\w+):)?(\w+)>")
_REFUSALS = {
    "400": "An argument is wrong.",
    "401": "No valid token.",
    "403": "The token lacks the scope.",
    "404": "There is no such thing in the token's repositories.",
}


def document(operations: Iterable[Operation]) -> dict[str, Any]:
    whole: dict[str, Any] = json.loads(Path(__file__).with_name("openapi.json").read_text())
    every = list(operations)
    answers = [(each, "serialization", each.adapter) for each in every if each.answer is not Download]
    bodies = [
        (each, "validation", TypeAdapter(each.arguments)) for each in every if each.method == "post" and each.arguments
    ]
    shapes: Any = answers + bodies
    schemas, shared = TypeAdapter.json_schemas(shapes, ref_template="#/components/schemas/{model}")
    components = whole["components"]["schemas"]
    if clash := components.keys() & shared.get("$defs", {}).keys():
        raise ValueError(f"two schemas are named {min(clash)}")
    components.update(shared.get("$defs", {}))
    for each in every:
        described = _describe(each, schemas.get((each, "serialization")), schemas.get((each, "validation")))
        whole["paths"].setdefault(API + _VARIABLE.sub(r"{\2}", each.path), {})[each.method] = described
    return whole


def _describe(operation: Operation, answer: dict[str, Any] | None, body: dict[str, Any] | None) -> dict[str, Any]:
    summary, _, more = (inspect.getdoc(operation.function) or "").partition("\n")
    content = _json(answer) if answer else {"*/*": {"schema": {"type": "string"}}}
    refusal = _json({"$ref": "#/components/schemas/Error"})
    needs = f"Needs the scope `{operation.scope}`." if operation.scope else "Needs no scope."
    described = {
        "operationId": operation.function.__name__,
        "summary": summary,
        "description": f"{more.strip()} {needs}".strip(),
        "security": [{"token": []}],
        "parameters": _parameters(operation),
        "responses": {
            "200": {"description": summary, "content": content},
            **{code: {"description": reason, "content": refusal} for code, reason in _REFUSALS.items()},
        },
    }
    return described | {"requestBody": {"content": _json(body)}} if body else described


def _parameters(operation: Operation) -> list[dict[str, Any]]:
    found = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "integer" if kind == "int" else "string"}}
        for kind, name in _VARIABLE.findall(operation.path)
    ]
    if operation.method == "get" and operation.arguments:
        shape = operation.arguments.model_json_schema()
        for name, schema in shape["properties"].items():
            found.append({"name": name, "in": "query", "required": name in shape.get("required", ()), "schema": schema})
    return found


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
