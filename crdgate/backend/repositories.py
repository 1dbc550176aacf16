"""One row for each repository, however its name is spelt."""

from collections.abc import Callable

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from crdgate.backend import heads
from crdgate.backend.settings import ForgeSettings
from crdgate.backend.store import insert_new
from crdgate.backend.store.models import AnyText, Repository
from crdgate.findings import CouldNotRun


def find_id(session: Session, forge: ForgeSettings, name: str) -> int | None:
    is_exact = Repository.name == name
    is_same = _in_any_case(name) if forge.ignores_case else is_exact
    known = select(Repository.id).where(Repository.forge == forge.name, is_same)
    return session.scalar(known.order_by(is_exact.desc(), Repository.id).limit(1))


def find_written(session: Session, text: str, counts: Callable[[Repository], bool] = bool) -> Repository | None:
    """As a person writes it: `owner/name` or `forge:owner/name`, in any case. Only those that `counts` are seen."""
    forge, _, name = text.rpartition(":")
    named = session.scalars(select(Repository).where(_in_any_case(name)))
    found = [each for each in named if forge in ("", each.forge) and counts(each)]
    if len({each.forge for each in found}) == 1:  # on a plain git remote, names may differ in case alone
        found = [each for each in found if each.name == name] or found
    if len(found) > 1:
        raise CouldNotRun(f"say which: {' or '.join(f'{each.forge}:{each.name}' for each in found)}")
    return found[0] if found else None


def lock_named(session: Session, forge: ForgeSettings, name: str) -> Repository:
    """Adds the repository if it is new."""
    if (known := find_id(session, forge, name)) is None:
        insert_new(session, Repository, forge=forge.name, name=name)
        known = find_id(session, forge, name)
    assert known is not None
    return heads.lock(session, known)


def _in_any_case(name: str) -> ColumnElement[bool]:
    return func.lower(Repository.name, type_=AnyText) == name.lower()
