"""Every rule in force, those with hits first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple

from sqlalchemy import func, select

from crdgate.backend.auth.principals import Principal
from crdgate.backend.auth.tokens import READ_RUNS
from crdgate.backend.db.models import Repository
from crdgate.backend.db.policies import RuleCount
from crdgate_service.dashboard.freshness import count_stale
from crdgate_service.dashboard.policies.shared_rules import Origin, severity_of, shared_rules, stand_in
from crdgate_service.shapes import Paging, RepositoryName, Searched
from crdgate_service.state import backend


class RuleQuery(Searched):
    show: Literal["", "hits", "errors", "would-fail", "exempted"] = ""
    origin: Literal["", "crdgate", "builtin", "organisation", "repository", "cluster"] = ""
    severity: Literal["", "error", "warning", "off"] = ""


@dataclass(frozen=True)
class HitCounts:
    """`inherited` is a part of `errors`. `would_fail` is counted as if there were no baseline."""

    errors: int = 0
    inherited: int = 0
    warnings: int = 0
    exempted: int = 0
    off: int = 0
    would_fail: int = 0
    would_fail_new: int = 0


COUNTED = tuple(each.name for each in fields(HitCounts))
_NONE = HitCounts()


@dataclass(frozen=True)
class RuleInForce:
    id: str
    variant: str  # tells repositories' own rules of one id apart
    origin: Origin
    defined_in: RepositoryName | None  # the first of `definitions` repositories
    definitions: int
    severity: str
    summary: str
    counts: HitCounts
    repositories: int  # with hits
    would_fail_in: int


@dataclass(frozen=True)
class RuleList:
    counts: dict[str, int]  # of rules
    rules: list[RuleInForce]
    paging: Paging
    stale_repositories: int  # whose part in this is missing, or from an earlier check


class _Row(NamedTuple):
    id: str
    variant: str
    origin: Origin
    severity: str
    summary: str
    first: int = 0
    definitions: int = 0
    repositories: int = 0
    would_fail_in: int = 0
    counts: HitCounts = _NONE


_GROUPS: dict[str, Callable[[_Row], int]] = {
    "all": lambda row: 1,
    "hits": lambda row: row.repositories,
    "errors": lambda row: row.counts.errors,
    "would-fail": lambda row: row.would_fail_in,
    "exempted": lambda row: row.counts.exempted,
}


def list_rules(who: Principal, arguments: RuleQuery) -> RuleList:
    """List the rules in force, with their hits on default branches and what would fail if they were enforced."""
    text = arguments.q.lower()
    rows = [
        row
        for row in _rows(who)
        if arguments.origin in ("", row.origin) and arguments.severity in ("", row.severity)
        if not text or text in f"{row.id} {row.summary}".lower()
    ]
    groups = {name: list(filter(belongs, rows)) for name, belongs in _GROUPS.items()}
    chosen = sorted(
        groups[arguments.show or "all"],
        key=lambda row: (-row.counts.errors, -row.counts.would_fail, -row.repositories, row.id, row.variant),
    )
    paging = Paging.of(len(chosen), arguments.page)
    chosen = chosen[paging.offset :][: paging.size]
    with backend().store.read() as session:
        owners = select(Repository).where(Repository.id.in_({row.first for row in chosen}))
        names = {each.id: RepositoryName.of(each) for each in session.scalars(owners)}
        stale = count_stale(session, who)
    rules = [
        RuleInForce(
            defined_in=names[row.first] if row.variant else None,
            **{name: value for name, value in row._asdict().items() if name != "first"},
        )
        for row in chosen
    ]
    return RuleList({name: len(group) for name, group in groups.items()}, rules, paging, stale)


def _rows(who: Principal) -> list[_Row]:
    settings = backend().settings
    rows = {
        (rule.id, ""): _Row(rule.id, "", origin, severity_of(rule, settings), rule.summary)
        for origin, rule in shared_rules(settings).values()
        if rule.id != "policy.cluster"  # a family: each policy has its own row
    }
    counts = select(
        RuleCount.rule,
        RuleCount.variant,
        *map(func.min, (RuleCount.origin, RuleCount.severity, RuleCount.summary, RuleCount.repository_id)),
        func.count().filter(RuleCount.variant != ""),
        func.count().filter(RuleCount.kept > 0),
        func.count().filter(RuleCount.would_fail > 0),
        *(func.sum(getattr(RuleCount, name)) for name in COUNTED),
    ).group_by(RuleCount.rule, RuleCount.variant)
    with backend().store.read() as session:
        reach = who.reaches(session, READ_RUNS, RuleCount.repository_id)
        found: Sequence[Any] = session.connection().execute(counts.where(reach)).all()
    for each in found:
        rule, variant, *told = each[:5]
        if not variant and (known := rows.get((rule, ""))):
            told = [known.origin, known.severity, known.summary]
        elif not variant:
            told = ["unknown", "error", stand_in(rule)[1].summary]
        rows[rule, variant] = _Row._make((rule, variant, *told, *each[5:9], HitCounts(*each[9:]) if each[7] else _NONE))
    return list(rows.values())
