"""Sorts targets into the matrix's columns: a configured cluster, or else a target's name across repositories."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from crdgate.backend.auth.principals import Principal
from crdgate.backend.auth.tokens import READ_RUNS
from crdgate.backend.db.inventory import CrdTarget
from crdgate.backend.db.models import Repository
from crdgate.backend.membership import Listed, key_of, listed, seats_of
from crdgate.backend.settings import Settings

NO_TARGET = "(no target)"


@dataclass(frozen=True)
class InventoryColumn:
    key: str  # for the argument `column`
    name: str
    is_cluster: bool
    repositories: int


def columns_of(session: Session, who: Principal, settings: Settings) -> dict[InventoryColumn, dict[int, str]]:
    """With each target's id and repository. Clusters come first, and then the names that most repositories have."""
    query = select(Repository.forge, Repository.name, CrdTarget.name, CrdTarget.id).join_from(CrdTarget, Repository)
    repositories: defaultdict[str, dict[str | None, int]] = defaultdict(dict)
    for forge, repository, target, number in session.execute(
        query.where(who.reaches(session, READ_RUNS, CrdTarget.repository_id))
    ):
        repositories[key_of(forge, repository)][target or None] = number
    listings: defaultdict[str, dict[str, list[Listed]]] = defaultdict(lambda: {name: [] for name in settings.clusters})
    for cluster, members in listed(settings).items():
        for member in members:
            listings[member.key][cluster].append(member)
    found: defaultdict[tuple[bool, str], defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for key, targets in repositories.items():
        seats = seats_of(key, listings[key], settings) if key in listings else ()
        seated = [(seat.cluster, name) for seat in seats for name in seat.among(targets)]
        for cluster, name in seated:
            found[True, cluster][key].append(targets[name])
        for name in targets.keys() - {name for _, name in seated}:
            found[False, name or NO_TARGET][key].append(targets[name])
    columns = {
        InventoryColumn(f"{'cluster' if is_cluster else 'target'}:{name}", name, is_cluster, len(ids)): {
            number: key for key, each in ids.items() for number in each
        }
        for (is_cluster, name), ids in found.items()
    }
    order = sorted(columns, key=lambda each: (not each.is_cluster, -each.repositories, each.name))
    return {each: columns[each] for each in order}
