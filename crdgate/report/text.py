"""The report for people: each finding with its code frame, then what was and was not checked."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

import click

from crdgate.findings import Finding, Result, SchemaUse, Skip
from crdgate.report import frames
from crdgate.report.summary import in_reading_order, plural, verdict
from crdgate.report.terminal import inert

Style = Callable[..., str]

_NAMES_SHOWN = 5
_GROUPS_SHOWN = 10


def render(result: Result, color: bool = False) -> str:
    style: Style = click.style if color else _plain
    blocks: list[Iterable[str]] = [_finding(finding, style) for finding in in_reading_order(result)]
    blocks += [
        [f"{style('note:', fg='cyan', bold=True)} {inert(note)}" for note in result.notes],
        _section("Not checked:", _skips(result.skipped), style),
        _section("Schemas:", _sources(result.schemas), style),
        [style(verdict(result) + ".", fg=_verdict_colour(result), bold=True)],
    ]
    return "\n\n".join(filter(None, map("\n".join, blocks))) + "\n"


def _plain(text: str, **_: object) -> str:
    return text


def _verdict_colour(result: Result) -> str:
    if not result.passed:
        return "red"
    return "green" if result.checked and not result.skipped and not result.findings else "yellow"


def _finding(finding: Finding, style: Style) -> Iterator[str]:
    colour = "red" if finding.fails else "yellow"
    label = f"{'' if finding.new else 'inherited '}{finding.severity}[{inert(finding.rule)}]"
    yield f"{style(label, fg=colour, bold=True)}: {style(inert(finding.message), bold=True)}"

    rows = frames.rows(finding)
    margin = len(str(rows[-1].number)) if rows else 1

    def gutter(mark: str, number: int | str = "") -> str:
        return style(f"{number:>{margin}}{mark}", fg="blue", bold=True)

    if finding.file:
        place = ":".join(str(part) for part in (finding.file, finding.line, finding.line and finding.column) if part)
        yield f"{gutter('-->')} {inert(place)}"
    if subject := _subject(finding):
        yield f"{gutter(' =')} {inert(subject)}"
    if rows:
        yield gutter(" |")
        for row in rows:
            yield f"{gutter(' |', row.number)} {row.text}".rstrip()
            if row.underline:
                yield f"{gutter(' |')} {style(row.underline, fg=colour, bold=True)}"
        yield gutter(" |")
    if finding.help:
        yield f"{style('help:', fg='cyan', bold=True)} {inert(finding.help)}"


def _subject(finding: Finding) -> str:
    name = f"{finding.namespace}/{finding.name}" if finding.namespace and finding.name else finding.name
    identity = " ".join(filter(None, (finding.kind, name)))
    return ", ".join(filter(None, (identity, finding.target and f"target {finding.target}")))


def _section(title: str, lines: list[str], style: Style) -> list[str]:
    if len(lines) > _GROUPS_SHOWN + 1:
        lines = [*lines[:_GROUPS_SHOWN], f"and {len(lines) - _GROUPS_SHOWN:,} more; --format json lists them all"]
    return [style(title, bold=True), *(f"  {inert(line)}" for line in lines)] if lines else []


def _skips(skips: Iterable[Skip]) -> list[str]:
    by_reason: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for skip in skips:
        by_reason[skip.reason][skip.kind or skip.file or ""] += skip.count
    return _grouped(by_reason)


def _sources(uses: Iterable[SchemaUse]) -> list[str]:
    by_source: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for use in uses:
        by_source[use.source][use.kind] += use.count
    return _grouped(by_source)


def _grouped(groups: dict[str, Counter[str]]) -> list[str]:
    """A line for each group, the largest first."""
    lines = []
    for title, counts in sorted(groups.items(), key=lambda group: (-group[1].total(), group[0])):
        ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        names = [_counted(name, count) for name, count in ranked if name or count]
        rest = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        lines.append(f"{title}: {', '.join(names[:_NAMES_SHOWN])}{rest}" if names else title)
    return lines


def _counted(name: str, count: int) -> str:
    if not name:
        return plural(count, "object")
    return f"{name} ({count:,})" if count else name
