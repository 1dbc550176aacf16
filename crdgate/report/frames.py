"""Lays out the source lines around a finding, for any format that shows them in a fixed-width font."""

from typing import NamedTuple

from crdgate.core.findings import Finding
from crdgate.report.terminal import cells, inert

_WINDOW = 120  # characters shown of a line; minified JSON is all one line
_LEAD = 40  # of those, how many come before a field that lies far to the right


class Row(NamedTuple):
    number: int
    text: str
    underline: str  # spaces and carets; empty on a line that only gives context


def rows(finding: Finding) -> list[Row]:
    frame = finding.frame
    if frame is None:
        return []
    start = max((finding.column or 1) - 1, 0)
    left = start - _LEAD if start > _WINDOW - _LEAD else 0
    right = left + _WINDOW
    laid_out = []
    for number, line in enumerate(frame.lines, frame.first_line):
        opening = "..." if left and line else ""
        text = opening + _show(line[left:right]) + ("..." if len(line) > right else "")
        underline = ""
        if number == finding.line and finding.column:
            field = _show(line[start : min(start + frame.width, right)])
            underline = " " * cells(opening + _show(line[left:start])) + "^" * max(cells(field), 1)
        laid_out.append(Row(number, text, underline))
    return laid_out


def _show(source: str) -> str:
    return inert(source.replace("\t", "    "))
