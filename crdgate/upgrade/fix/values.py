"""What a move does to a value. Every edit of a text is held against this."""

from typing import Any

from crdgate.core.fields import dig
from crdgate.core.findings import FieldPath, format_path
from crdgate.source.objects import ABSENT, value_at


class CannotFix(Exception):
    """The text says why, for the user."""


def shared_steps(one: FieldPath, other: FieldPath) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(one), len(other)))


def with_field(value: Any, path: FieldPath, new: Any) -> Any:
    """Copies what it changes, since aliases share their values."""
    if not path:
        return new
    copy = {} if value is None else value.copy()
    copy[path[0]] = with_field(dig(copy, path[0]), path[1:], new)
    return copy


def moved(value: Any, source: FieldPath, destination: FieldPath, drop: int = 0) -> Any:
    """Up to `drop` of the source's parents go too, if they are left empty."""
    if value_at(value, source) is ABSENT:
        raise CannotFix("another move takes it along")
    if value_at(value, destination) is not ABSENT and destination[: len(source)] != source:
        raise CannotFix("the destination is already set")
    field, value = value_at(value, source), _without(value, source)
    for length in range(len(destination)):
        path, wanted = destination[:length], list if type(destination[length]) is int else dict
        if type(dig(value, *path)) not in (wanted, type(None)):
            raise CannotFix(f"{format_path(path)} is already set, and cannot hold it")
    value = with_field(value, destination, field)
    for level in range(1, drop + 1):
        if value_at(value, source[:-level]):
            break
        value = _without(value, source[:-level])
    return value


def _without(value: Any, path: FieldPath) -> Any:
    return with_field(value, path[:-1], {k: each for k, each in value_at(value, path[:-1]).items() if k != path[-1]})
