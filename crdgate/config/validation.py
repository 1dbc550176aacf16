"""Validates a hand-written YAML document against a JSON Schema, with a plain message and a line for each error."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from crdgate.core.errors import CouldNotRun
from crdgate.core.findings import FieldPath, format_path
from crdgate.core.limits import Limits
from crdgate.core.masking import mask
from crdgate.core.words import nearest
from crdgate.source.manifests import Document, parse

if TYPE_CHECKING:
    from jsonschema import ValidationError

_MAX_ERRORS = 10
_TYPES = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "empty",
}


def read_documents(file: str, data: bytes, limits: Limits) -> list[Document]:
    """The documents that are not empty. Raises CouldNotRun on bad syntax or a repeated key."""
    parsed = parse(file, data, limits, for_kubectl=False)
    for finding in parsed.findings:
        if finding.severity == "error":
            advice = finding.help[:1].upper() + finding.help[1:]
            raise CouldNotRun(f"{file}:{finding.line}: {finding.message}. {advice}.")
    return parsed.documents


def refusal(document: Document, path: FieldPath, cause: str) -> CouldNotRun:
    """An error that starts with the file and line of `path`."""
    return CouldNotRun(f"{document.file}:{document.locate(path).line}: {cause}")


def validated(document: Document, schema: Mapping[str, Any]) -> Any:
    """The document's value, if it is valid. Otherwise raises CouldNotRun, with one error per line.

    Where the schema wants text, an unquoted `1.30` or `off` is taken as written. An empty list or mapping is absent.
    Beside a `pattern` or a choice of schemas, `patternErrorMessage` or `errorMessage` says what is wanted.
    """
    from jsonschema.validators import validator_for

    validator = validator_for(schema)(schema)
    value = json.loads(json.dumps(document.value))  # a copy in which aliases share nothing
    errors = list(validator.iter_errors(value))
    while sum(_coerce(document, value, error) for error in errors):
        errors = list(validator.iter_errors(value))
    if not errors:
        return value
    # A misspelt key explains the one that is missing, and a wrong type whatever else is said of that value.
    causes = ("type", "additionalProperties")
    explained = {tuple(error.absolute_path) for error in errors if error.validator in causes}
    messages = {
        (document.locate(path).line or 0, cause)
        for error in errors
        if error.validator in causes or tuple(error.absolute_path) not in explained
        for path, cause in _explain(error)
    }
    lines = [f"{document.file}:{line}: {cause}" for line, cause in sorted(messages)]
    more = [f"and {len(lines) - _MAX_ERRORS} more."] if len(lines) > _MAX_ERRORS else []
    raise CouldNotRun("\n".join(lines[:_MAX_ERRORS] + more))


def _suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the closest known name, or else lists them all."""
    names = list(known)
    near = nearest(word, names, 0.6)
    return f"Did you mean `{near}`?" if near else f"Use one of: {', '.join(names)}."


def _coerce(document: Document, root: Any, error: ValidationError) -> bool:
    """Fixes a value in `root` that YAML gave an unintended type. Returns whether it changed anything."""
    path = tuple(error.absolute_path)
    if not path or error.validator not in ("type", "enum") or isinstance(error.instance, str | list | dict):
        return False
    parent = root
    for step in path[:-1]:
        parent = parent[step]
    wanted: Any = error.validator_value
    if error.instance is None:
        # Empty text is not absent: an exemption with an empty `name` would cover every object.
        is_property = wanted in ("array", "object") and list(error.schema_path)[-3:-1] == ["properties", path[-1]]
        if is_property:
            parent.pop(path[-1], None)
        return is_property
    wants_text = "string" in wanted if error.validator == "type" else any(isinstance(choice, str) for choice in wanted)
    text = document.plain_text(path) if wants_text else None
    if text is not None:
        parent[path[-1]] = text
    return text is not None


def _explain(error: ValidationError) -> Iterator[tuple[FieldPath, str]]:
    path = tuple(error.absolute_path)
    subject = f"`{_printable(format_path(path))}`" if path else "the document"
    schema: Any = error.schema if isinstance(error.schema, dict) else {}
    wanted: Any = error.validator_value
    value: Any = error.instance
    match error.validator:
        case "additionalProperties" if "patternProperties" not in schema:
            known = schema.get("properties", {})
            for key in value.keys() - known.keys():
                place = f" in {subject}" if path else ""
                yield (*path, key), f"`{_printable(key)}` is not a known key{place}. {_suggestion(key, known)}"
        case "required":
            yield from ((path, f"{subject} needs `{key}`.") for key in wanted if key not in value)
        case "dependentRequired":
            for key in value.keys() & wanted.keys():
                for other in set(wanted[key]) - value.keys():
                    yield (*path, key), f"{subject} has `{key}`, which needs `{other}`."
        case "type" if value is None and wanted == "string":
            yield path, f"{subject} is empty. Give it a value, or remove it."
        case "type":
            names = [wanted] if isinstance(wanted, str) else wanted
            yield path, f"{subject} must be {' or '.join(_TYPES[name] for name in names)}, but is {_shown(value)}."
        case "enum":
            yield path, f"{subject} cannot be {_shown(value)}. {_suggestion(str(value), map(str, wanted))}"
        case "pattern":
            advice = schema.get("patternErrorMessage", f"It must match {wanted}.")
            lead = "has a key that " if "propertyNames" in error.absolute_schema_path else ""
            yield (*path, value) if lead else path, f"{subject} {lead}cannot be {_shown(value)}. {advice}"
        case "minLength" | "minItems" | "minProperties" if wanted == 1:
            yield path, f"{subject} must not be empty."
        case _:
            yield path, f"{subject} is wrong. {schema.get('errorMessage') or _printable(error.message) + '.'}"


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if value is None or value == "":
        return "empty"
    return f"`{_printable(value if isinstance(value, str) else json.dumps(value))}`"


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in mask(text)[:200])
