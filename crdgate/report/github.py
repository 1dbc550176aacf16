"""GitHub Actions' workflow commands, which become annotations on the lines of a pull request.

Untrusted text appears only inside a command: the runner looks for `##[...]` anywhere in any other line.
"""

from crdgate.core.findings import Finding, Result
from crdgate.report.escaping import inert
from crdgate.report.summary import by_urgency, one_line, place, skip_lines, verdict

_IN_MESSAGE = str.maketrans({"%": "%25"})  # line breaks are spelt out by `inert`
_IN_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def render(result: Result, color: bool = False) -> str:
    # GitHub keeps ten annotations of each level from a step, so skips come before inherited findings.
    lines = [_finding(finding) for finding in by_urgency(result) if finding.new]
    lines += [_command("notice", line, title="Not checked") for line in skip_lines(result.skipped)]
    lines += [_command("notice", note, title="crdgate") for note in result.notes]
    lines += [_finding(finding) for finding in by_urgency(result) if not finding.new]
    return "\n".join([*lines, f"{verdict(result)}."]) + "\n"


def _finding(finding: Finding) -> str:
    line = finding.line if finding.file else None
    # The job's log shows only the message, so the place is in it too.
    message = ": ".join(filter(None, (place(finding), one_line(finding))))
    level = finding.severity if finding.new else "notice"
    return _command(level, message, file=finding.file, line=line, col=line and finding.column, title=finding.rule)


def _command(level: str, message: str, **properties: str | int | None) -> str:
    given = (f"{name}={inert(str(value)).translate(_IN_PROPERTY)}" for name, value in properties.items() if value)
    return f"::{level} {','.join(given)}::{inert(message).translate(_IN_MESSAGE)}"
