"""Reads values that nothing has validated yet. A field of the wrong type counts as absent."""
from __future__ import annotations

from typing import Any
import hashlib
import marshal
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, Protocol
from crdgate.core.findings import FieldPath, Finding, Location, Problem, format_path
from crdgate.source.manifests import Document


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


ABSENT = object()  # what `value_at` gives where there is no such field


def value_at(value: Any, path: FieldPath) -> Any:
    for step in path:
        if type(value) is dict:
            value = value.get(step, ABSENT)
        else:
            value = value[step] if type(value) is list and type(step) is int and step < len(value) else ABSENT
    return value
