"""What was and was not checked, in a few lines."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from crdgate.core.findings import SchemaUse, Skip
from crdgate.report.summary import plural

_NAMES_SHOWN = 5


def skip_lines(skips: Iterable[Skip]) -> list[str]:
    by_reason: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for skip in skips:
        by_reason[skip.reason][skip.kind or skip.file or ""] += skip.count
    return _grouped(by_reason)


def source_lines(uses: Iterable[SchemaUse]) -> list[str]:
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
