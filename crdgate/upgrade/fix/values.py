"""What a move does to a value. Every edit of a text is held against this."""

from typing import Any

from crdgate.findings import FieldPath, format_path


class CannotFix(Exception):
    """The text says why, for the user."""


def value_at(value: Any, path: FieldPath) -> Any:
    for step in path:
        value = value[step]
    return value


def holds(value: Any, path: FieldPath) -> bool:
    for step in path:
        if not (step in value if type(value) is dict else type(value) is list and step in range(len(value))):
            return False
        value = value[step]
    return True


def shared_steps(one: FieldPath, other: FieldPath) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(one), len(other)))


def with_field(value: Any, path: FieldPath, new: Any) -> Any:
    """Copies what it changes, since aliases share their values."""
    if not path:
        return new
    copy = {} if value is None else value.copy()
    copy[path[0]] = with_field(copy[path[0]] if holds(copy, path[:1]) else None, path[1:], new)
    return copy


def moved(value: Any, source: FieldPath, destination: FieldPath, drop: int = 0) -> Any:
    """Up to `drop` of the source's parents go too, if they are left empty."""
    if not holds(value, source):
        raise CannotFix("another move takes it along")
    if holds(value, destination) and destination[: len(source)] != source:
        raise CannotFix("the destination is already set")
    field, value = value_at(value, source), _without(value, source)
    for length in range(len(destination)):
        path, wanted = destination[:length], list if type(destination[length]) is int else dict
        if holds(value, path) and type(value_at(value, path)) not in (wanted, type(None)):
            raise CannotFix(f"{format_path(path)} is already set, and cannot hold it")
    value = with_field(value, destination, field)
    for level in range(1, drop + 1):
        if value_at(value, source[:-level]):
            break
        value = _without(value, source[:-level])
    return value


def _without(value: Any, path: FieldPath) -> Any:
    return with_field(value, path[:-1], {k: each for k, each in value_at(value, path[:-1]).items() if k != path[-1]})
