"""Edits the text of one document, and reads it again to see that the edit did what was meant."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from yaml import YAMLError

from crdgate.core.fields import value_at
from crdgate.core.findings import FieldPath
from crdgate.source.manifests import parse
from crdgate.source.manifests.faults import ParseError
from crdgate.source.manifests.positions import Node
from crdgate.source.manifests.scalars import resolve
from crdgate.upgrade.fix.document import ANCHORS, CannotFix, DocumentText, MapEntry, moved, shared_steps, with_field

_PLAIN_KEY = re.compile(r"[A-Za-z_][\w./-]*")
_COLON = re.compile(r"\s*:")


def spell(layout: DocumentText, name: str, like: Node) -> str:
    """A key, quoted as another one is."""
    if like.style == "'":
        return "'" + name.replace("'", "''") + "'"
    if not like.style and not layout.is_json and _PLAIN_KEY.fullmatch(name) and resolve(name, True, None) == name:
        return name
    return json.dumps(name, ensure_ascii=False)


def replace(text: str, start: int, end: int, new: str = "") -> str:
    return text[:start] + new + text[end:]


def copy_to_block(layout: DocumentText, entry: MapEntry, keys: Sequence[str], at: int, column: int) -> tuple[str, bool]:
    """Writes the entry under `keys`, at the start of a line. Also says whether its comments went along."""
    text, step = layout.text, len(layout.indent_step())
    lines = "".join(f"{' ' * (column + depth * step)}{key}:\n" for depth, key in enumerate(keys[:-1]))
    old, new = layout.column(entry.key), column + step * (len(keys) - 1)
    comment = layout.own_lines(entry) if entry.holder.style else ""
    above = "" if comment is None else text[layout.top(entry) : layout.line_start(entry.key.start)]
    if entry.holder.style:
        rest = text[entry.key.end : entry.value.end].lstrip().removeprefix(":").strip(" ")
        rest = f": {rest}".rstrip(" ").replace("\n", "\n" + " " * (old + 1 if comment is None else 0))
        rest += f"{comment or ''}\n"
    else:
        rest = text[entry.key.end : layout.bottom(entry)]
    lines += _shifted(f"{above}{' ' * old}{keys[-1]}{rest}", " " * old, " " * new)
    return replace(text, at, at, lines), comment is not None


def copy_to_flow(
    layout: DocumentText, entry: MapEntry, value: Any, keys: Sequence[str], holder: Node, after: MapEntry | None
) -> tuple[str, bool]:
    """`after` is None where the holder is empty. Also says whether the entry's comments went along."""
    text, step = layout.text, layout.indent_step()
    written = text[entry.key.end : entry.value.end]
    colon = ":" if layout.is_json and written[1:2].strip() else ": "
    if not entry.holder.style and not re.fullmatch(r""": +(\*?[\w./-]+|["'{\[].*)""", written):
        written = colon + json.dumps(value, ensure_ascii=False)
    comment = layout.own_lines(entry) if entry.holder.style else None
    if comment is None or (after and layout.own_lines(after) is None):
        inline = f"{colon}{{".join(keys) + written + "}" * (len(keys) - 1)
        if after:
            return replace(text, after.value.end, after.value.end, f",{colon[1:]}{inline}"), False
        return replace(text, holder.end - 1, holder.end - 1, inline), False

    outer = text[layout.line_start(holder.start) : holder.start]
    outer = outer[: len(outer) - len(outer.lstrip(" \t-"))].replace("-", " ")
    margins = [(layout.lead(after.key) if after else outer + step) + step * depth for depth in range(len(keys))]
    comma = "," if after and layout.comma_after(after) is not None else ""
    whole = text[layout.top(entry) : entry.key.start] + keys[-1] + written
    lines = [f"{margin}{key}{colon}{{" for margin, key in zip(margins, keys[:-1], strict=False)]
    lines.append(_shifted(whole, layout.lead(entry.key), margins[-1]))
    lines += [f"{margin}}}" for margin in reversed(margins[:-1])]
    lines[-1] += comma
    lines[len(keys) - 1] += comment
    block = "\n".join(lines) + "\n"
    if after is None:
        return replace(text, holder.end - 1, holder.end - 1, f"\n{block}{outer}"), True
    text = replace(text, layout.bottom(after), layout.bottom(after), block)
    return replace(text, after.value.end, after.value.end, "" if comma else ","), True


def cut(layout: DocumentText, entry: MapEntry, parent: MapEntry | None, with_comments: bool) -> str:
    """A holder that is left empty becomes `{}`. `parent` is the entry whose value it is."""
    if entry.holder.style:
        return _cut_flow(layout, entry, with_comments)
    text, lead = layout.text, layout.lead(entry.key)
    start, end = layout.top(entry) if with_comments else entry.key.start - len(lead), layout.bottom(entry)
    if lead.strip() and (following := entry.neighbour(1)):  # the next key takes over the list item's dash
        text = replace(text, layout.line_start(following.key.start), following.key.start, lead)
    kept = [] if with_comments else layout.comments(start, end)
    text = replace(text, start, end, "".join(f"{' ' * len(lead)}{comment}\n" for comment in kept))
    if parent and len(entry.holder.children) == 2 and (colon := _COLON.match(text, parent.key.end)):
        text = replace(text, colon.end(), colon.end(), " {}")
    return text


def _cut_flow(layout: DocumentText, entry: MapEntry, with_comments: bool) -> str:
    text, comma, before = layout.text, layout.comma_after(entry), entry.neighbour(-1)
    start, end, following = entry.key.start, entry.value.end, entry.neighbour(1)
    comment = layout.own_lines(entry)
    if comment is not None and (with_comments or not comment):
        start, end = layout.top(entry) if with_comments else layout.line_start(start), layout.bottom(entry)
    elif following and "#" not in text[end : following.key.start]:
        end = following.key.start
    elif before and "#" not in text[before.value.end : start]:
        return replace(text, before.value.end, end)
    elif comma is not None:
        text = replace(text, comma, comma + 1, " " if text[end:comma] else "")
    text = replace(text, start, end)
    if before and comma is None and (stale := layout.comma_after(before)) is not None:
        return replace(text, stale, stale + 1)
    if blank := re.compile(r"\{\s+\}").match(text, entry.holder.start):
        return replace(text, *blank.span(), "{}")
    return text


def _shifted(text: str, old: str, new: str) -> str:
    def shift(line: str) -> str:
        if line.startswith(old):
            return new + line[len(old) :]
        return line if len(new) >= len(old) else line.lstrip(" ")  # a comment to the left of its entry

    return "\n".join(line and shift(line) for line in text.split("\n"))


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
    old = new = DocumentText(text + ending, is_json)
    try:
        if edit.pointer is not None:
            written = new.entry(edit.at).value
            quote = written.style if written.style in ("'", '"') else ""
            new = DocumentText(replace(new.text, written.start, written.end, quote + edit.pointer + quote), is_json)
        if edit.move:
            new = _move(new, *edit.move, value_at(values[0], edit.move[0]), edit.drop)
        result = new.text.removesuffix(ending)
        if read_values(result) == [expected] and _comments(new) == _comments(old):
            return result
    except (YAMLError, ParseError):
        pass
    raise CannotFix(ANCHORS if old.has_aliases else UNSURE)


def _comments(layout: DocumentText) -> list[str]:
    return sorted(comment.rstrip() for comment in layout.comments(0, len(layout.text)))


def _move(layout: DocumentText, source: FieldPath, destination: FieldPath, value: Any, drop: int) -> DocumentText:
    if source[:-1] == destination[:-1]:
        key = layout.entry(source).key
        name = spell(layout, str(destination[-1]), key)
        return DocumentText(replace(layout.text, key.start, key.end, name), layout.is_json)
    if destination[: len(source)] == source:
        aside = (*source[:-1], _STAND_IN)
        return _move(_move(layout, source, aside, value, 0), aside, destination, value, 0)
    text, with_comments = _copy(layout, source, destination, value)
    layout = _cut(DocumentText(text, layout.is_json), source, with_comments)
    for level in range(1, drop + 1):
        if layout.entry(source[:-level]).value.children:
            break
        layout = _cut(layout, source[:-level], False)
    return layout


def _cut(layout: DocumentText, path: FieldPath, with_comments: bool) -> DocumentText:
    parent = layout.entry(path[:-1]) if len(path) > 1 and type(path[-2]) is str else None
    return DocumentText(cut(layout, layout.entry(path), parent, with_comments), layout.is_json)


def _copy(layout: DocumentText, source: FieldPath, destination: FieldPath, value: Any) -> tuple[str, bool]:
    entry = layout.entry(source)
    depth = max(length for length in range(len(destination)) if layout.node(destination[:length]))
    holder = layout.node(destination[:depth])
    assert holder
    keys = [spell(layout, str(step), entry.key) for step in destination[depth:]]
    if holder.fields:
        # Where the field comes from within its new holder, it keeps its place in the order.
        within = depth <= shared_steps(source, destination)
        after = layout.entry(source[: depth + 1]) if within else MapEntry(holder, *holder.children[-2:])
        if holder.style:
            return copy_to_flow(layout, entry, value, keys, holder, after)
        return copy_to_block(layout, entry, keys, layout.bottom(after), layout.column(after.key))
    if holder.fields is None and holder.text is None:
        raise CannotFix(ANCHORS)
    owner = layout.entry(destination[:depth])
    if owner.holder.style:
        if holder.fields is not None:
            return copy_to_flow(layout, entry, value, keys, holder, None)
        filled = replace(layout.text, holder.start, holder.end, "{}" if holder.text else " {}")
        return _copy(DocumentText(filled, layout.is_json), source, destination, value)
    column = layout.column(owner.key) + len(layout.indent_step())
    if holder.start == holder.end:
        return copy_to_block(layout, entry, keys, layout.bottom(owner), column)
    opened = replace(layout.text, owner.key.end, holder.end, ":")  # `{}` or `null` gives way to a block
    return _copy(DocumentText(opened, layout.is_json), source, destination, value)
