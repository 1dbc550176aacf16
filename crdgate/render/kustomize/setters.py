"""Setters: each tells whether one base, patch or kustomization field sets a given field of a built object."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crdgate.core.fields import dig
from crdgate.core.findings import FieldPath
from crdgate.render.kustomize.files import Located

_MERGE_KEYS = ("mountPath", "devicePath", "name", "containerPort", "port", "ip", "topologyKey", "uid")
_IDENTITY = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))


@dataclass(frozen=True)
class Hit:
    node: Located
    depth: int  # how many steps of the field's path were found
    replaces: bool = False  # nothing that came before is left of this field
    literal: bool = True  # `node` is the field itself, not an instruction that computes it


# Takes the built object and a path in it.
Setter = Callable[[Any, FieldPath], Hit | None]


def base(node: Located) -> Setter:
    return lambda built, path: _descend(node, built, path, 0, by_position=True)


def merge_patch(node: Located) -> Setter:
    def sets(built: Any, path: FieldPath) -> Hit | None:
        hit = _descend(node, built, path, 0, by_position=False)
        return None if path in _IDENTITY or (hit.node.value is None and dig(built, *path) is not None) else hit

    return sets


def json_operation(operation: Located) -> Setter:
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
            return Hit(Located(value.value, value.where, None, operation.at("path").path), hit.depth, replaces=True)
        return Hit(hit.node, hit.depth, replaces=True)

    return sets


def instruction(node: Located, applies: Callable[[Any, FieldPath], bool]) -> Setter:
    return lambda built, path: Hit(node, len(path), literal=False) if applies(built, path) else None


def exactly(node: Located, *field: str) -> Setter:
    return instruction(node, lambda _, path: path == field)


def pairs(node: Located, *holders: str) -> Setter:
    """Labels or annotations, wherever they were put."""

    def sets(built: Any, path: FieldPath) -> Hit | None:
        if len(path) < 2 or path[-2] not in holders or not isinstance(node.value, dict) or path[-1] not in node.value:
            return None
        pair = node.at(path[-1])
        return Hit(pair, len(path), literal=False) if pair.value == dig(built, *path) else None

    return sets


def image(node: Located) -> Setter:
    name = str(dig(node.value, "newName") or dig(node.value, "name"))

    def applies(built: Any, path: FieldPath) -> bool:
        return path[-1:] == ("image",) and f"{dig(built, *path)}:".startswith((f"{name}:", f"{name}@"))

    return instruction(node, applies)


def replacement(field: Located) -> Setter:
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


def _descend(node: Located, built: Any, path: FieldPath, depth: int, by_position: bool) -> Hit:
    """Follows `path[depth:]` through the written and the built value side by side, as far as both go."""
    for step in path[depth:]:
        written: str | int | None = None
        if isinstance(node.value, dict) and step in node.value:
            written = step
        elif isinstance(node.value, list) and isinstance(built, list) and isinstance(step, int) and step < len(built):
            written = _same_item(built[step], node.value, step, by_position and len(built) == len(node.value))
        if written is None:
            break
        node, built, depth = node.at(written), dig(built, step), depth + 1
    return Hit(node, depth)


def _same_item(item: Any, items: list[Any], position: int, by_position: bool) -> int | None:
    """Which of `items` is `item`: by value, else by merge key, else by similarity, else by position."""
    order = sorted(range(len(items)), key=lambda index: abs(index - position))
    if (equal := next((index for index in order if items[index] == item), None)) is not None:
        return equal
    if isinstance(item, dict):
        keys = [key for key in _MERGE_KEYS if key in item]
        for key in keys:
            if keyed := [index for index in order if dig(items[index], key) == item[key]]:
                return max(keyed, key=lambda index: _similarity(item, items[index]))
        if not keys and order:
            closest = max(order, key=lambda index: _similarity(item, items[index]))
            if 2 * _similarity(item, items[closest]) >= len(item) > 0:
                return closest
    return position if by_position and 0 <= position < len(items) else None


def _similarity(one: dict[str, Any], other: Any) -> int:
    return sum(dig(other, key) == value for key, value in one.items())
