"""The report for a pull request's comment or a job's summary. It has no HTML, which Bitbucket would not render."""

from crdgate.core.findings import Finding, Result
from crdgate.core.words import plural
from crdgate.report import summary
from crdgate.report.escaping import code, code_block, inert, prose
from crdgate.report.summary import by_urgency, keep_start, place, skip_lines, subject, verdict

COMMENT_BYTES = 65_000  # GitHub takes 65,536 characters; the rest is for a caller's marker and link
_TEXT_LENGTH = 1000
_LINES_SHOWN = 10


def render(result: Result, color: bool = False, limit: int = COMMENT_BYTES) -> str:
    """At most `limit` bytes. The verdict and the count of what was left out, under 600 bytes, are always there."""
    findings = by_urgency(result)
    blocks = [f"## crdgate: {verdict(result)}" + (f"\n\n**Note:** {_text(result.caveat)}" if result.caveat else "")]
    room = limit - _size(blocks[0]) - _size(_left_out(findings, lists=True))
    lists = [
        *_list("Not checked", skip_lines(result.skipped)),
        *_list("Notes", [note for note in result.notes if note != result.caveat]),
    ]
    lists_fit = sum(map(_size, lists)) <= (room // 2 if findings else room)
    if lists_fit:
        room -= sum(map(_size, lists))

    shown, section = 0, ""
    for finding in findings:
        heading = _heading(finding)
        block = _finding(finding) if heading == section else f"### {heading}\n\n{_finding(finding)}"
        room -= _size(block)
        if room < 0:
            break
        blocks.append(block)
        shown, section = shown + 1, heading
    blocks.append(_left_out(findings[shown:], lists=bool(lists) and not lists_fit))
    return "\n\n".join(filter(None, blocks + lists if lists_fit else blocks)) + "\n"


def comment(result: Result, footer: str, limit: int = COMMENT_BYTES) -> str:
    """The report as a pull request's comment. A lost protection comes first, even if it is only a warning."""
    lost = [finding for finding in by_urgency(result) if finding.new and finding.consequence and not finding.exempt]
    lead = ""
    if lost:
        more = f" (and {len(lost) - 1:,} more)" if len(lost) > 1 else ""
        about = code(keep_start(subject(lost[0]) or place(lost[0]), _TEXT_LENGTH))
        lead = f"**A protection is at stake**{more} in {about}: {_text(lost[0].message)}\n\n"
    return f"{lead}{render(result, limit=limit - _size(lead + footer))}\n{footer}"


def _size(block: str) -> int:
    return len(block.encode()) + len("\n\n")


def _heading(finding: Finding) -> str:
    if not finding.new:
        return "Inherited: there before this change, and failing nothing"
    return "Errors" if finding.fails else "Warnings"


def _finding(finding: Finding) -> str:
    about = (keep_start(part, _TEXT_LENGTH) for part in (place(finding), subject(finding), finding.rule) if part)
    parts = [f"**{finding.severity.capitalize()}:** {_text(finding.message)}", " · ".join(map(code, about))]
    if finding.new and (rows := summary.frame_rows(finding)):
        parts.append(code_block(_frame_lines(rows)))
    if finding.help:
        parts.append(f"*Help:* {_text(finding.help)}")
    return "\n\n".join(parts)


def _frame_lines(rows: list[summary.FrameRow]) -> list[str]:
    margin = len(str(rows[-1].number))
    lines = []
    for row in rows:
        lines.append(f"{row.number:>{margin}} | {row.text}".rstrip())
        if row.underline:
            lines.append(f"{'':>{margin}} | {row.underline}")
    return lines


def _text(text: str) -> str:
    return prose(keep_start(text, _TEXT_LENGTH))


def _list(title: str, lines: list[str]) -> list[str]:
    if len(lines) > _LINES_SHOWN + 1:
        lines = [*lines[:_LINES_SHOWN], f"and {len(lines) - _LINES_SHOWN:,} more"]
    items = ["- " + inert(keep_start(line, _TEXT_LENGTH)) for line in lines]
    return [f"### {title}", code_block(items)] if items else []


def _left_out(findings: list[Finding], lists: bool) -> str:
    errors = sum(finding.count for finding in findings if finding.fails)
    inherited = sum(finding.count for finding in findings if not finding.new)
    warnings = sum(finding.count for finding in findings) - errors - inherited
    counts = ((errors, "error"), (warnings, "warning"), (inherited, "inherited finding"))
    parts = [plural(count, noun) for count, noun in counts if count]
    if lists:
        parts.append("the notes on what was checked")
    return f"**Not shown, for lack of room:** {', '.join(parts)}." if parts else ""
