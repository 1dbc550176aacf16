"""One row for each repository, however its name is spelt."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from crdgate.backend import heads
from crdgate.backend.settings import ForgeSettings
from crdgate.backend.store import insert_new
from crdgate.backend.store.models import Repository


def find_id(session: Session, forge: ForgeSettings, name: str) -> int | None:
    is_exact = Repository.name == name
    is_same = func.lower(Repository.name) == name.lower() if forge.ignores_case else is_exact
    known = select(Repository.id).where(Repository.forge == forge.name, is_same)
    return session.scalar(known.order_by(is_exact.desc(), Repository.id).limit(1))


def lock_named(session: Session, forge: ForgeSettings, name: str) -> Repository:
    """Adds the repository if it is new."""
    if (known := find_id(session, forge, name)) is None:
        insert_new(session, Repository, forge=forge.name, name=name)
        known = find_id(session, forge, name)
    assert known is not None
    return heads.lock(session, known)
