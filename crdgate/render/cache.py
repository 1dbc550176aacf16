"""Remembers work on a commit's files together with the paths that it looked at, found or not."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast

from crdgate.render.model import Context
from crdgate.source.inputs import Input
from crdgate.source.trees import GitTree

Value = TypeVar("Value")

_KEPT = 3  # a head and its baselines may each have another
_BYTES_A_PATH = 300


class _Done(NamedTuple):
    paths: list[str]
    states: list[tuple[str, ...]]
    value: Any
    weight: int


def while_unchanged(
    source: Input, context: Context, key: Hashable, work: Callable[[], tuple[Value, int | None]]
) -> Value:
    """`work` lists no folder. It gives a value and its weight, which is None if it depends on more than the files."""
    cache, tree = context.reader.cache, source.tree
    if cache is None or not isinstance(tree, GitTree) or tree is not context.repository.tree:
        return work()[0]
    key = key, source.label, source.root, tuple(tree.submodules())
    known: list[_Done] = cache.get(key) or []
    for done in known:
        if list(map(tree.state_of, done.paths)) == done.states:
            return cast(Value, done.value)
    with tree.watched() as seen:
        value, weight = work()
    if weight is not None:
        paths = list(seen)
        done = _Done(paths, list(map(tree.state_of, paths)), value, weight + _BYTES_A_PATH * len(paths))
        known = [done, *known][:_KEPT]
        cache.put(key, known, sum(each.weight for each in known))
    return value
