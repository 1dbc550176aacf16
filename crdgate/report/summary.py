"""The verdict in one line, and the phrases that every format shares."""

from crdgate.findings import Finding, Result
from crdgate.report.terminal import inert

HEADLINE_LENGTH = 140  # GitHub refuses a longer status description
_PLACE_LENGTH = 56


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_reading_order(result: Result) -> list[Finding]:
    """New findings before inherited ones, and otherwise as the check ordered them."""
    return sorted(result.findings, key=lambda finding: not finding.new)


def verdict(result: Result) -> str:
    """Passed or failed, with every count that qualifies it."""
    summary = result.summary
    inherited = summary["errors"] - summary["new_errors"]
    counts = ((summary["new_errors"], "error"), (inherited, "inherited error"), (summary["warnings"], "warning"))
    parts = [plural(count, noun) for count, noun in counts if count]
    if result.checked:
        parts.append(f"{plural(result.checked, 'object')} checked")
    elif not result.passed:
        parts.append("no object checked")
    parts += _left_out(result)
    word = "Failed" if not result.passed else "Passed" if result.checked else "Nothing was checked"
    return f"{word}: {', '.join(parts)}" if parts else word


def headline(result: Result) -> str:
    """A commit status's description: the first new error and its place, or else the verdict."""
    errors = [finding for finding in result.findings if finding.fails]
    if not errors:
        return _keep_start(verdict(result), HEADLINE_LENGTH)
    first = errors[0]
    place = ""
    if first.file:
        line = f":{first.line}" if first.line else ""
        place = _keep_end(inert(first.file) + line, _PLACE_LENGTH) + ": "
    more = f" (+{plural(len(errors) - 1, 'more error')})" if len(errors) > 1 else ""
    return _keep_start(place + inert(first.message), HEADLINE_LENGTH - len(more)) + more


def _left_out(result: Result) -> list[str]:
    counted = result.summary["skipped"]
    uncounted = sum(not skip.count for skip in result.skipped)
    parts = [f"{plural(counted, 'object')} not checked"] if counted else []
    return [*parts, f"{plural(uncounted, 'input')} left out"] if uncounted else parts


def _keep_start(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def _keep_end(text: str, length: int) -> str:
    return text if len(text) <= length else "..." + text[3 - length :]
