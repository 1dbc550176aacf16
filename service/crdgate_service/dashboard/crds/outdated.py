"""Who still uses a version that is deprecated, or not served."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select

from crdgate.backend.auth.principals import Principal
from crdgate.backend.auth.tokens import READ_RUNS
from crdgate.backend.db import has_text
from crdgate.backend.db.fleet import CrdTarget, OutdatedUse
from crdgate.backend.db.models import Repository
from crdgate_service.dashboard.freshness import count_stale
from crdgate_service.forge_links import file_url
from crdgate_service.request import backend
from crdgate_service.shapes import Paging, RepositoryName, Searched


@dataclass(frozen=True)
class DeprecatedObject:
    name: str
    file: str
    line: int | None
    url: str | None


@dataclass(frozen=True)
class DeprecatedUse:
    repository: RepositoryName
    target: str | None
    kind: str
    api_version: str
    crd: str | None  # its name in the inventory; a built-in kind has none
    served: bool
    warning: str
    objects: int
    examples: list[DeprecatedObject]


@dataclass(frozen=True)
class DeprecatedUses:
    uses: list[DeprecatedUse]
    paging: Paging
    stale_repositories: int  # see `count_stale`


def deprecated_uses(who: Principal, arguments: Searched) -> DeprecatedUses:
    """The objects on versions that are not served, and then those on deprecated ones, by target and kind."""
    with backend().store.read() as session:
        query = select(OutdatedUse, CrdTarget, Repository).select_from(OutdatedUse).join(CrdTarget).join(Repository)
        query = query.where(who.reaches(session, READ_RUNS, CrdTarget.repository_id))
        if arguments.q:
            texts = (Repository.name, CrdTarget.name, OutdatedUse.kind + "." + OutdatedUse.api_version)
            query = query.where(has_text(session, arguments.q, *texts))
        paging = Paging.of(session.scalar(query.with_only_columns(func.count())) or 0, arguments.page)
        query = query.order_by(OutdatedUse.served, Repository.name, CrdTarget.name, OutdatedUse.id)
        rows = session.execute(paging.limit(query))
        return DeprecatedUses([_use(*row) for row in rows], paging, count_stale(session, who))


def _use(use: OutdatedUse, target: CrdTarget, repository: Repository) -> DeprecatedUse:
    def example(stored: dict[str, Any]) -> DeprecatedObject:
        file, line = stored["file"], stored["line"]
        url = None if stored["fetched"] else file_url(repository, target.sha, file, line)
        return DeprecatedObject(stored["name"], file, line, url)

    return DeprecatedUse(
        RepositoryName.of(repository),
        target.name or None,
        use.kind,
        use.api_version,
        None if use.built_in else f"{use.kind}.{use.api_version.rpartition('/')[0]}",
        use.served,
        use.warning,
        use.objects,
        list(map(example, use.examples["objects"])),
    )
