"""The verdict in one line, and the phrases that every format shares."""

from collections.abc import Mapping, Sequence

from crdgate.core.findings import Finding, Occurrence, Result, Skip
from crdgate.report.terminal import inert

HEADLINE_LENGTH = 140  # GitHub refuses a longer status description
_PLACE_LENGTH = 56
_PLACES_SHOWN = 5


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_reading_order(result: Result) -> list[Finding]:
    """New findings before inherited ones, lost protections first, and otherwise as the check ordered them."""
    return sorted(result.findings, key=lambda finding: (not finding.new, not finding.consequence))


def by_urgency(result: Result) -> list[Finding]:
    """For a report that may be cut short: new errors, new warnings, then the inherited likewise."""
    return sorted(result.findings, key=lambda each: (not each.new, each.severity != "error", not each.consequence))


def place(finding: Finding) -> str:
    """`file:line:column`, or as much of it as is known."""
    parts = (finding.file, finding.line, finding.line and finding.column)
    return _elsewhere(finding) + ":".join(str(part) for part in parts if part) if finding.file else ""


def _elsewhere(finding: Finding) -> str:
    return f"{finding.repository}: " if finding.repository else ""


def subject(finding: Finding) -> str:
    return ", ".join(filter(None, (_identity(finding), finding.exempt and f"exempt: {finding.exempt}")))


def _identity(finding: Finding) -> str:
    name = f"{finding.namespace}/{finding.name}" if finding.namespace and finding.name else finding.name
    identity = " ".join(filter(None, (finding.kind, name)))
    if not finding.applies_to:
        entry = None if finding.entry == finding.file else finding.entry
        parts = (identity, entry and f"from {entry}", finding.target and f"target {finding.target}")
        return ", ".join(filter(None, parts))
    places = [_applies(each) for each in finding.applies_to]
    more = f" and {len(places) - _PLACES_SHOWN} more" if len(places) > _PLACES_SHOWN else ""
    return f"{identity}, in {len(places)} places: {', '.join(places[:_PLACES_SHOWN])}{more}".removeprefix(", ")


def _applies(place: Occurrence) -> str:
    what = place.entry or place.name or ""
    return f"{what} ({place.target})".strip() if place.target else what


def account(finding: Finding) -> str:
    """A whole finding but its place, as one inert line."""
    about = subject(finding)
    parts = ("" if finding.new else "(inherited)", about and f"{about}:", finding.message, finding.help)
    return inert(" ".join(filter(None, parts)))


def verdict(result: Result) -> str:
    """Passed or failed, with every count that qualifies it."""
    return verdict_of(result.summary, result.skipped)


def verdict_of(summary: Mapping[str, int], skipped: Sequence[Skip]) -> str:
    """For who has the counts, and not the findings."""
    checked, failed = summary["checked"], summary["new_errors"]
    inherited = summary["errors"] - summary["new_errors"]
    counts = ((summary["new_errors"], "error"), (inherited, "inherited error"), (summary["warnings"], "warning"))
    parts = [plural(count, noun) for count, noun in counts if count]
    if checked:
        parts.append(f"{plural(checked, 'object')} checked")
    elif failed:
        parts.append("no object checked")
    parts += _left_out(summary["skipped"], skipped)
    word = "Failed" if failed else "Passed" if checked else "Nothing was checked"
    return f"{word}: {', '.join(parts)}" if parts else word


def headline(result: Result) -> str:
    """A commit status's description: the first new error and its place, or else the verdict."""
    errors = [finding for finding in result.findings if finding.fails]
    if not errors:
        return keep_start(verdict(result), HEADLINE_LENGTH)
    first = errors[0]
    where = ""
    if first.file:
        line = f":{first.line}" if first.line else ""
        where = inert(_elsewhere(first)) + _keep_end(inert(first.file) + line, _PLACE_LENGTH) + ": "
    more = f" (+{plural(len(errors) - 1, 'more error')})" if len(errors) > 1 else ""
    return keep_start(where + inert(first.message), HEADLINE_LENGTH - len(more)) + more


def _left_out(counted: int, skipped: Sequence[Skip]) -> list[str]:
    uncounted = sum(not skip.count for skip in skipped)
    parts = [f"{plural(counted, 'object')} not checked"] if counted else []
    return [*parts, f"{plural(uncounted, 'input')} left out"] if uncounted else parts


def keep_start(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def _keep_end(text: str, length: int) -> str:
    return text if len(text) <= length else "..." + text[3 - length :]
