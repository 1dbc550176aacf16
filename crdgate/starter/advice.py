"""What a plan covers, and how to cover the rest."""

from __future__ import annotations

from collections.abc import Iterator

from crdgate.report.terminal import inert
from crdgate.sources.operators import operator_of
from crdgate.starter.plan import Coverage, Plan

_NO_CRD = "no CRD is known"
_MOST_REASONS = 8

_WAYS = {
    "--fetch": "downloads the charts that you deploy, known operators' CRDs, and public JSON Schemas",
    "--catalog": "takes a folder or URL of JSON Schemas, such as a copy of datreeio/CRDs-catalog; these only warn",
    "crdgate snapshot": "reads the exact CRDs from a cluster; name the result in `crds`",
}


def advice(plan: Plan, fetched: bool, catalog: bool) -> str:
    """`fetched` and `catalog` say which flags the plan was made with, and so which ways are left."""
    flags = " --fetch" * fetched + " --catalog ..." * catalog
    lines = [*plan.notes, *_covered(plan.coverage, flags), *_gaps(plan.coverage, fetched, catalog)]
    if left_out := plan.coverage.left_out:
        lines += ["", "Left out, and not counted above:"]
        ranked = sorted(left_out.items(), key=lambda row: (-row[1], row[0]))
        lines += [f"  {count:>5}  {reason}" for reason, count in ranked[:_MOST_REASONS]]
        if len(ranked) > _MOST_REASONS:
            lines.append(f"         and {len(ranked) - _MOST_REASONS} more, which `crdgate check` lists")
    return "\n".join(map(inert, lines))


def _covered(coverage: Coverage, flags: str) -> Iterator[str]:
    if not coverage.objects:
        yield "No Kubernetes object was found, so `crdgate check` has nothing to check yet."
        return
    awaiting = coverage.awaiting.total()
    covered = coverage.checked + awaiting
    share = 100 * covered // coverage.objects  # rounded down, so that 100% means all
    yield f"`crdgate check{flags}` covers {covered:,} of {coverage.objects:,} objects ({share}%)."
    if awaiting:
        names = ", ".join(sorted(f"{pin.operator.name} {pin.version}" for pin in coverage.awaiting))
        yield f"That counts on {names} for {awaiting:,} of them. The first check downloads those CRDs."


def _gaps(coverage: Coverage, fetched: bool, catalog: bool) -> Iterator[str]:
    if not coverage.gaps:
        return
    rows = [
        (count, f"{kind} ({group or 'core'})", _remedy(group, kind, reason, fetched, catalog))
        for (group, kind, reason), count in coverage.gaps.items()
    ]
    width = max(len(name) for _, name, _ in rows)
    yield from ("", "Not covered:")
    for count, name, remedy in sorted(rows, key=lambda row: (-row[0], row[1])):
        yield f"  {count:>5}  {name:<{width}}  {remedy}"
    if ways := [f"{way} {does}." for way, does in _WAYS.items() if any(way in remedy for _, _, remedy in rows)]:
        yield from ("", *ways)


def _remedy(group: str, kind: str, reason: str, fetched: bool, catalog: bool) -> str:
    if reason != _NO_CRD:
        return reason
    if fetched:
        return "crdgate snapshot, or a source in `crds`"
    if operator := operator_of(group, kind):
        return f"--fetch, which knows {operator.name}"
    return "try --fetch; else crdgate snapshot" if catalog else "try --fetch or --catalog; else crdgate snapshot"
