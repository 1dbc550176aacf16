"""How values and types are put in messages."""

import json
from collections.abc import Iterable
from typing import Any

TYPE_NAMES = {
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "a boolean",
    "object": "an object",
    "array": "a list",
    "null": "null",
}
JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    dict: "object",
    list: "array",
    type(None): "null",
}


def show(value: Any, longest: int = 80) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def counted(number: int, unit: str) -> str:
    return f"{number} {unit}{'' if number == 1 else 's'}"


def listing(words: Iterable[str], last: str = "or", most: int = 12) -> str:
    """`a, b or c`, cut short when there are many."""
    items = list(words)
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most} more"]
    return f" {last} ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def wrong_type(wanted: str, value: Any) -> tuple[str, str]:
    """The complaint and the help for a value of another JSON type. Neither shows the value, which may be secret."""
    found = JSON_TYPES[type(value)]
    if "integer" in wanted and found == "number" and abs(value) >= 2**63:
        return "is too large for an integer", "Use a number that fits in 64 bits."
    return f"must be {TYPE_NAMES.get(wanted, wanted)}, not {TYPE_NAMES[found]}", _type_help(wanted, found, value)


def _type_help(wanted: str, found: str, value: Any) -> str:
    if found == "null":
        return "Give it a value, or remove it."
    if "string" in wanted and found == "boolean":
        return "Quote the value: YAML reads true, false, yes, no, on, off, y and n as booleans."
    if "string" in wanted and found in ("integer", "number"):
        return "Quote the value: YAML reads it as a number."
    if wanted == "boolean" and found == "string":
        return "Write true or false, without quotes."
    if wanted in ("integer", "number") and found == "string" and value.lstrip("-").replace(".", "", 1).isdigit():
        return "Write the number without quotes."
    if wanted == "array":
        return "Write it as a list: start each item with `- `."
    if wanted == "object" and found == "array":
        return "Write its fields as `name: value`, without the `- ` in front."
    return f"Write {TYPE_NAMES.get(wanted, wanted)} here."
