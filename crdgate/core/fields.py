"""Reads values that nothing has validated yet. A field of the wrong type counts as absent."""

from typing import Any


def dig(value: Any, *path: str | int) -> Any:
    """None where there is no such field."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and 0 <= step < len(value):
            value = value[step]
        else:
            return None
    return value


def text(value: Any, *path: str | int) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def mapping(value: Any, *path: str | int) -> dict[str, Any]:
    found = dig(value, *path)
    return found if isinstance(found, dict) else {}


def items(value: Any, *path: str | int) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def merged(base: Any, patch: Any) -> Any:
    """Mappings are joined; anything else in `patch` replaces what `base` has."""
    if type(patch) is not dict or type(base) is not dict:
        return patch
    return base | {key: merged(base.get(key), value) for key, value in patch.items()}
