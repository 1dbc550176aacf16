"""A run's report as a check run's output: a summary in markdown, and annotations on lines."""

from collections.abc import Container

from crdgate.backend.forges.base import Status
from crdgate.core.findings import Finding, Result
from crdgate.report import markdown
from crdgate.report.markup import prose
from crdgate.report.summary import account, by_urgency, keep_start, plural
from crdgate.report.terminal import inert

Annotation = dict[str, str | int]

SUMMARY_BYTES = 65_535  # documented as characters, but counted in bytes
MAX_ANNOTATIONS = 500  # ten calls, of the 80 a minute that may create content
TITLE_LENGTH = 255
MESSAGE_LENGTH = 4000
NO_VERDICT = "crdgate could not tell whether this commit is right."


def annotations(result: Result, files: Container[str], blocking: bool) -> list[Annotation]:
    """For the new findings in `files`, the most urgent first, and in the same order every time."""
    ours = (each for each in by_urgency(result) if each.new and not each.repository and each.file in files)
    found = [_annotation(each, blocking) for each in ours]
    return list({tuple(each.values()): each for each in found}.values())


def summary(status: Status, result: Result | None, unmarked: int) -> str:
    if result is None:
        text = prose(keep_start(status.description, MESSAGE_LENGTH))
        return f"{NO_VERDICT}\n\n{text}" if status.state == "error" and not status.superseded else text or status.state
    footer = f"\n**Not marked on their lines, for lack of room:** {plural(unmarked, 'finding')}.\n" if unmarked else ""
    return markdown.render(result, limit=SUMMARY_BYTES - len(footer)) + footer


def _annotation(finding: Finding, blocking: bool) -> Annotation:
    return {
        "path": finding.file or "",
        "start_line": finding.line or 1,
        "end_line": finding.line or 1,
        "annotation_level": "failure" if finding.fails and blocking else "warning",
        "title": keep_start(inert(finding.rule), TITLE_LENGTH),
        "message": keep_start(account(finding), MESSAGE_LENGTH),
    }
