"""Asks one base, patch or kustomization field whether it sets a field of a built object."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crdgate.core.fields import dig
from crdgate.core.findings import FieldPath
from crdgate.render.kustomize.files import Spot

_MERGE_KEYS = ("mountPath", "devicePath", "name", "containerPort", "port", "ip", "topologyKey", "uid")
_IDENTITY = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))


@dataclass(frozen=True)
class Hit:
    spot: Spot
    depth: int  # how many steps of the field's path were found
    replaces: bool = False  # nothing that came before is left of this field
    literal: bool = True  # the spot is the field itself, not an instruction that computes it


# Takes the built object and a path in it.
Setter = Callable[[Any, FieldPath], Hit | None]


def base(spot: Spot) -> Setter:
    return lambda built, path: _descend(spot, built, path, 0, by_position=True)


def merge_patch(spot: Spot) -> Setter:
    def sets(built: Any, path: FieldPath) -> Hit | None:
        hit = _descend(spot, built, path, 0, by_position=False)
        return None if path in _IDENTITY or (hit.spot.value is None and dig(built, *path) is not None) else hit

    return sets


def json_operation(operation: Spot) -> Setter:
    steps = pointer(dig(operation.value, "path"))
    verb = dig(operation.value, "op")

    def sets(built: Any, path: FieldPath) -> Hit | None:
        if verb not in ("add", "replace", "copy", "move") or len(path) < len(steps) or not steps:
            return None
        value = operation.at("value")
        for depth, (step, written) in enumerate(zip(path, steps, strict=False), 1):
            items = dig(built, *path[: depth - 1])
            if isinstance(step, int) and depth == len(steps) and value.value is not None and isinstance(items, list):
                # Later operations may have moved the item.
                same = _same_item(value.value, items, int(written) if written.isdigit() else len(items) - 1, True)
                if same != step:
                    return None
            elif str(step) != written:
                return None
        if verb in ("copy", "move"):
            return Hit(operation.at("path"), len(path), replaces=True, literal=False)
        hit = _descend(value, dig(built, *path[: len(steps)]), path, len(steps), by_position=True)
        # The key is written in `path`, so that is the line for a field that is unknown or misspelt.
        if len(path) == len(steps):
            return Hit(Spot(value.value, value.where, None, operation.at("path").path), hit.depth, replaces=True)
        return Hit(hit.spot, hit.depth, replaces=True)

    return sets


def instruction(spot: Spot, applies: Callable[[Any, FieldPath], bool]) -> Setter:
    return lambda built, path: Hit(spot, len(path), literal=False) if applies(built, path) else None


def exactly(spot: Spot, *field: str) -> Setter:
    return instruction(spot, lambda _, path: path == field)


def pairs(spot: Spot, *holders: str) -> Setter:
    """Labels or annotations, wherever they were put."""

    def sets(built: Any, path: FieldPath) -> Hit | None:
        if len(path) < 2 or path[-2] not in holders or not isinstance(spot.value, dict) or path[-1] not in spot.value:
            return None
        pair = spot.at(path[-1])
        return Hit(pair, len(path), literal=False) if pair.value == dig(built, *path) else None

    return sets


def image(spot: Spot) -> Setter:
    name = str(dig(spot.value, "newName") or dig(spot.value, "name"))

    def applies(built: Any, path: FieldPath) -> bool:
        return path[-1:] == ("image",) and f"{dig(built, *path)}:".startswith((f"{name}:", f"{name}@"))

    return instruction(spot, applies)


def replacement(field: Spot) -> Setter:
    steps = _dotted(str(field.value))

    def applies(built: Any, path: FieldPath) -> bool:
        if len(path) < len(steps):
            return False
        for depth, (step, written) in enumerate(zip(path, steps, strict=False), 1):
            key, equals, wanted = written.partition("=")
            if isinstance(step, int) and equals:
                if str(dig(built, *path[:depth], *([key] if key else []))) != wanted:
                    return False
            elif written not in ("*", str(step)):
                return False
        return True

    return instruction(field, applies)


def pointer(text: Any) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in str(text).split("/")[1:]]


def _dotted(text: str) -> list[str]:
    steps: list[str] = []
    for part in text.lstrip(".").split("."):
        if steps and (steps[-1].endswith("\\") or (steps[-1].startswith("[") and not steps[-1].endswith("]"))):
            steps[-1] = steps[-1].removesuffix("\\") + "." + part
        else:
            steps.append(part)
    return [step.strip("[]") for step in steps]


def _descend(spot: Spot, built: Any, path: FieldPath, depth: int, by_position: bool) -> Hit:
    """Follows `path[depth:]` through the written and the built value side by side, as far as both go."""
    for step in path[depth:]:
        written: str | int | None = None
        if isinstance(spot.value, dict) and step in spot.value:
            written = step
        elif isinstance(spot.value, list) and isinstance(built, list) and isinstance(step, int) and step < len(built):
            written = _same_item(built[step], spot.value, step, by_position and len(built) == len(spot.value))
        if written is None:
            break
        spot, built, depth = spot.at(written), dig(built, step), depth + 1
    return Hit(spot, depth)


def _same_item(item: Any, items: list[Any], position: int, by_position: bool) -> int | None:
    """Which of `items` is `item`: by value, else by merge key, else by likeness, else by position."""
    order = sorted(range(len(items)), key=lambda index: abs(index - position))
    if (equal := next((index for index in order if items[index] == item), None)) is not None:
        return equal
    if isinstance(item, dict):
        keys = [key for key in _MERGE_KEYS if key in item]
        for key in keys:
            if keyed := [index for index in order if dig(items[index], key) == item[key]]:
                return max(keyed, key=lambda index: _likeness(item, items[index]))
        if not keys and order:
            closest = max(order, key=lambda index: _likeness(item, items[index]))
            if 2 * _likeness(item, items[closest]) >= len(item) > 0:
                return closest
    return position if by_position and 0 <= position < len(items) else None


def _likeness(one: dict[str, Any], other: Any) -> int:
    return sum(dig(other, key) == value for key, value in one.items())
