"""Kinds by targets."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import func, literal, select, union_all
from sqlalchemy.orm import Session

from crdgate.backend.principals import Principal
from crdgate.backend.store.inventory import KNOWN, UNKNOWN, CrdTarget, OutdatedUse, TargetCrd
from crdgate_service.dashboard.crds.columns import InventoryColumn, columns_of
from crdgate_service.dashboard.crds.shared import VERSION, CrdVersionRun, readable, version_of
from crdgate_service.shapes import Paging, Searched
from crdgate_service.state import backend

MOST_COLUMNS = 5
KINDS_A_PAGE = 25
MOST_A_CELL = 4


class InventoryQuery(Searched):
    show: Literal["all", "drifting", "deprecated", "unknown"] = "all"
    """Only the kinds that drift, have objects on an outdated version, or lack a schema somewhere."""
    column: str = Field("", max_length=500)
    """A column's key: only that column, and the kinds that it has."""
    column_page: int = Field(1, ge=1, le=1_000_000)


@dataclass(frozen=True)
class InventoryEntry:
    version: CrdVersionRun
    repositories: int
    differs: bool  # from the kind's most common schema


@dataclass(frozen=True)
class InventoryCell:
    entries: list[InventoryEntry]
    more: int


@dataclass(frozen=True)
class InventoryKind:
    name: str
    kind: str
    group: str
    schemas: int  # those known to run; more than one is drift
    deprecated: bool
    unknown: bool
    cells: list[InventoryCell]  # one for each of `columns`


@dataclass(frozen=True)
class InventoryTotals:
    kinds: int
    drifting: int
    deprecated: int
    unknown: int
    deprecated_uses: int  # the rows of /crds/deprecated, which has built-in kinds too


@dataclass(frozen=True)
class CrdInventory:
    totals: InventoryTotals
    kinds: list[InventoryKind]
    paging: Paging
    columns: list[InventoryColumn]
    column_paging: Paging
    all_columns: list[InventoryColumn]


def crd_inventory(who: Principal, arguments: InventoryQuery) -> CrdInventory:
    """Kinds by clusters and targets, with the version of the CRD that each runs. Drifting kinds come first."""
    with backend().store.read() as session:
        columns = columns_of(session, who, backend().settings)
        chosen = [each for each in columns if arguments.column in ("", each.key)]
        schemas, deprecated, unknown = _summary(session, who)
        drifting = {name for name, digests in schemas.items() if len(digests) > 1}
        sets = {"all": set(schemas), "drifting": drifting, "deprecated": deprecated, "unknown": unknown}
        names = {name for name in sets[arguments.show] if arguments.q.lower() in name.lower()}
        if arguments.column:
            within = TargetCrd.target_id.in_(columns[chosen[0]] if chosen else [])
            names &= set(session.scalars(select(TargetCrd.name).where(within).distinct()))
        order = sorted(names, key=lambda name: (name not in drifting, name not in deprecated, name.split(".", 1)[::-1]))
        paging = Paging.of(len(order), arguments.page, KINDS_A_PAGE)
        across = Paging.of(len(chosen), arguments.column_page, MOST_COLUMNS)
        page, shown = order[paging.offset :][: paging.size], chosen[across.offset :][: across.size]
        rows = _rows(session, page, [columns[each] for each in shown])
        uses = select(func.count()).select_from(OutdatedUse).where(readable(session, who, OutdatedUse.target_id))
        totals = InventoryTotals(len(schemas), len(drifting), len(deprecated), len(unknown), session.scalar(uses) or 0)
    kinds = []
    for name in page:
        kind, _, group = name.partition(".")
        cells = [_cell(rows[name, index], schemas[name]) for index in range(len(shown))]
        kinds.append(InventoryKind(name, kind, group, len(schemas[name]), name in deprecated, name in unknown, cells))
    return CrdInventory(totals, kinds, paging, shown, across, list(columns))


def _summary(session: Session, who: Principal) -> tuple[dict[str, dict[str, int]], set[str], set[str]]:
    """For each kind, how many targets run each schema; the kinds on outdated versions; and those without a CRD."""
    keys = (TargetCrd.name, TargetCrd.certainty, TargetCrd.digest)
    query = select(*keys, func.count(), func.max(TargetCrd.outdated)).group_by(*keys)
    schemas: dict[str, dict[str, int]] = {}
    deprecated, unknown = set(), set()
    for name, certainty, digest, targets, outdated in session.execute(
        query.where(readable(session, who, TargetCrd.target_id))
    ):
        digests = schemas.setdefault(name, {})
        if certainty == KNOWN:
            digests[digest] = targets
        if certainty == UNKNOWN:
            unknown.add(name)
        if outdated:
            deprecated.add(name)
    return schemas, deprecated, unknown


def _rows(session: Session, names: list[str], columns: list[list[int]]) -> defaultdict[tuple[str, int], list[Any]]:
    keys = (TargetCrd.name, *VERSION, TargetCrd.borrowed)
    repositories = func.count(CrdTarget.repository_id.distinct()).label("repositories")
    parts = [
        select(literal(index).label("place"), *keys, repositories)
        .join_from(TargetCrd, CrdTarget)
        .where(TargetCrd.target_id.in_(targets), TargetCrd.name.in_(names))
        .group_by(*keys)
        for index, targets in enumerate(columns)
    ]
    rows = defaultdict(list)
    for row in session.execute(union_all(*parts)) if parts else ():
        rows[row.name, row.place].append(row)
    return rows


def _cell(rows: list[Any], schemas: dict[str, int]) -> InventoryCell:
    """A borrowed CRD names no release, so it is counted with its owner's if the viewer sees that."""
    counted: list[tuple[Any, int]] = []
    for row in sorted(rows, key=lambda each: (each.borrowed, -each.repositories, each.release, each.digest)):
        alike = (
            at for at, (own, _) in enumerate(counted) if (own.certainty, own.digest) == (row.certainty, row.digest)
        )
        if row.borrowed and (at := next(alike, None)) is not None:
            counted[at] = counted[at][0], counted[at][1] + row.repositories
        else:
            counted.append((row, row.repositories))
    most = max(schemas.values(), default=0)
    usual = [digest for digest, targets in schemas.items() if targets == most]
    entries = [
        InventoryEntry(version_of(row), count, row.certainty == KNOWN and usual != [row.digest])
        for row, count in sorted(counted, key=lambda each: (each[0].certainty != KNOWN, -each[1]))
    ]
    return InventoryCell(entries[:MOST_A_CELL], len(entries[MOST_A_CELL:]))
