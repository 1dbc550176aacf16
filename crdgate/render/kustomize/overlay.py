"""Adds the fields of a Flux Kustomization or an Argo CD Application to a kustomization, as those tools do."""

from collections.abc import Callable
from typing import Any

from crdgate.core.fields import dig
from crdgate.core.findings import FieldPath, Location
from crdgate.render.kustomize.files import Spot

_REPLACED_BY_NAME = ("images", "replicas")


def with_overlay(own: Spot, overlay: Spot) -> Spot:
    """Lists are appended to, maps are merged, and anything else is replaced."""
    merged: dict[str, Any] = dict(own.value)
    written: dict[FieldPath, Spot] = {}
    for key, added in overlay.value.items():
        if added in (None, "", [], {}):
            continue
        written[key,] = overlay.at(key)
        if isinstance(added, list):
            names = [dig(item, "name") for item in added] if key in _REPLACED_BY_NAME else []
            items = [item for item in own.items(key) if dig(item.value, "name") not in names] + overlay.items(key)
            merged[key] = [item.value for item in items]
            written |= {(key, index): item for index, item in enumerate(items)}
        elif isinstance(added, dict) and isinstance(merged.get(key), dict):
            written |= {(key, name): own.at(key, name) for name in merged[key] if name not in added}
            merged[key] = merged[key] | added
        else:
            merged[key] = added

    def where(path: FieldPath) -> Location:
        for length in (2, 1):
            if path[:length] in written:
                return written[path[:length]].at(*path[length:]).locate()
        return own.at(*path).locate()

    return Spot(merged, where)


def nowhere_in(file: str) -> Callable[[FieldPath], Location]:
    return lambda _: Location(file)
