"""Finds and creates repository rows. Each repository has one, whatever the case of its name."""

from collections.abc import Callable

from sqlalchemy import ColumnElement, bindparam, func, select
from sqlalchemy.orm import Session

from crdgate.backend.db import insert_new
from crdgate.backend.db.models import AnyText, Repository
from crdgate.backend.runs import heads
from crdgate.backend.settings import ForgeSettings
from crdgate.core.errors import CouldNotRun

_EXACT = select(Repository.id).filter_by(forge=bindparam("forge"), name=bindparam("name"))


def find_id(session: Session, forge: ForgeSettings, name: str) -> int | None:
    exact = session.scalar(_EXACT, {"forge": forge.name, "name": name})
    if exact is not None or not forge.ignores_case:
        return exact
    return session.scalar(select(func.min(Repository.id)).where(Repository.forge == forge.name, _in_any_case(name)))


def find_by_name(session: Session, text: str, visible: Callable[[Repository], bool] = bool) -> Repository | None:
    """Finds `owner/name` or `forge:owner/name`, in any case, among the repositories that are `visible`."""
    forge, _, name = text.rpartition(":")
    named = session.scalars(select(Repository).where(_in_any_case(name)))
    found = [repository for repository in named if forge in ("", repository.forge) and visible(repository)]
    if len({repository.forge for repository in found}) == 1:  # on a plain git remote, names may differ in case alone
        found = [repository for repository in found if repository.name == name] or found
    if len(found) > 1:
        raise CouldNotRun(f"say which: {' or '.join(f'{repository.forge}:{repository.name}' for repository in found)}")
    return found[0] if found else None


def lock_named(session: Session, forge: ForgeSettings, name: str, known: int | None = None) -> Repository:
    """Locks a repository, and creates it if it is new. `known` is its id, if that was just looked up."""
    if (known := known or find_id(session, forge, name)) is None:
        insert_new(session, Repository, forge=forge.name, name=name)
        known = find_id(session, forge, name)
    assert known is not None
    return heads.lock(session, known)


def _in_any_case(name: str) -> ColumnElement[bool]:
    return func.lower(Repository.name, type_=AnyText) == name.lower()
