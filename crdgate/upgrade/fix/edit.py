"""Edits the text of one document, and reads it again to see that the edit did what was meant."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from yaml import YAMLError

from crdgate.core.findings import FieldPath
from crdgate.source.manifests import parse
from crdgate.source.manifests.faults import Fault
from crdgate.source.objects import value_at
from crdgate.upgrade.fix import splice
from crdgate.upgrade.fix.layout import ANCHORS, Entry, Layout
from crdgate.upgrade.fix.values import CannotFix, moved, shared_steps, with_field

UNSURE = "the edited text would not read as intended"
_STAND_IN = "crdgate-moving-field"


@dataclass(frozen=True)
class Edit:
    """Paths are in the document. `pointer` is the new text of a JSON patch's `path` or `from`, at `at`."""

    at: FieldPath
    pointer: str | None = None
    move: tuple[FieldPath, FieldPath] | None = None
    drop: int = 0  # how many of the source's parents go if they are left empty


def read_values(text: str) -> list[Any] | None:
    parsed = parse("", text.encode())
    return None if parsed.findings else [document.value for document in parsed.documents]


def edited(text: str, is_json: bool, edit: Edit) -> str:
    """`text` has `\\n` line ends. Raises `CannotFix`."""
    values = read_values(text)
    if not values:
        raise CannotFix("its document has a fault that must be mended first")
    expected = values[0] if edit.pointer is None else with_field(values[0], edit.at, edit.pointer)
    if edit.move:
        expected = moved(expected, *edit.move, edit.drop)
    ending = "" if text.endswith("\n") else "\n"
    old = new = Layout(text + ending, is_json)
    try:
        if edit.pointer is not None:
            written = new.entry(edit.at).value
            quote = written.style if written.style in ("'", '"') else ""
            new = Layout(splice.replace(new.text, written.start, written.end, quote + edit.pointer + quote), is_json)
        if edit.move:
            new = _move(new, *edit.move, value_at(values[0], edit.move[0]), edit.drop)
        result = new.text.removesuffix(ending)
        if read_values(result) == [expected] and _comments(new) == _comments(old):
            return result
    except (YAMLError, Fault):
        pass
    raise CannotFix(ANCHORS if old.has_aliases else UNSURE)


def _comments(layout: Layout) -> list[str]:
    return sorted(comment.rstrip() for comment in layout.comments(0, len(layout.text)))


def _move(layout: Layout, source: FieldPath, destination: FieldPath, value: Any, drop: int) -> Layout:
    if source[:-1] == destination[:-1]:
        key = layout.entry(source).key
        name = splice.spell(layout, str(destination[-1]), key)
        return Layout(splice.replace(layout.text, key.start, key.end, name), layout.is_json)
    if destination[: len(source)] == source:
        aside = (*source[:-1], _STAND_IN)
        return _move(_move(layout, source, aside, value, 0), aside, destination, value, 0)
    text, with_comments = _copy(layout, source, destination, value)
    layout = _cut(Layout(text, layout.is_json), source, with_comments)
    for level in range(1, drop + 1):
        if layout.entry(source[:-level]).value.children:
            break
        layout = _cut(layout, source[:-level], False)
    return layout


def _cut(layout: Layout, path: FieldPath, with_comments: bool) -> Layout:
    parent = layout.entry(path[:-1]) if len(path) > 1 and type(path[-2]) is str else None
    return Layout(splice.cut(layout, layout.entry(path), parent, with_comments), layout.is_json)


def _copy(layout: Layout, source: FieldPath, destination: FieldPath, value: Any) -> tuple[str, bool]:
    entry = layout.entry(source)
    depth = max(length for length in range(len(destination)) if layout.node(destination[:length]))
    holder = layout.node(destination[:depth])
    assert holder
    keys = [splice.spell(layout, str(step), entry.key) for step in destination[depth:]]
    if holder.fields:
        # Where the field comes from within its new holder, it keeps its place in the order.
        within = depth <= shared_steps(source, destination)
        after = layout.entry(source[: depth + 1]) if within else Entry(holder, *holder.children[-2:])
        if holder.style:
            return splice.copy_to_flow(layout, entry, value, keys, holder, after)
        return splice.copy_to_block(layout, entry, keys, layout.bottom(after), layout.column(after.key))
    if holder.fields is None and holder.text is None:
        raise CannotFix(ANCHORS)
    owner = layout.entry(destination[:depth])
    if owner.holder.style:
        if holder.fields is not None:
            return splice.copy_to_flow(layout, entry, value, keys, holder, None)
        filled = splice.replace(layout.text, holder.start, holder.end, "{}" if holder.text else " {}")
        return _copy(Layout(filled, layout.is_json), source, destination, value)
    column = layout.column(owner.key) + len(layout.indent_step())
    if holder.start == holder.end:
        return splice.copy_to_block(layout, entry, keys, layout.bottom(owner), column)
    opened = splice.replace(layout.text, owner.key.end, holder.end, ":")  # `{}` or `null` gives way to a block
    return _copy(Layout(opened, layout.is_json), source, destination, value)
