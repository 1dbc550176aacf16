"""Turns a verified webhook into runs: store, commit, and only then wake the workers."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from crdgate.backend import runs
from crdgate.backend.context import Backend
from crdgate.backend.forges import Delivery, Push
from crdgate.backend.settings import ForgeSettings
from crdgate.backend.store import insert_new
from crdgate.backend.store.models import ReceivedDelivery, Repository, Run


@dataclass(frozen=True)
class Receipt:
    runs: list[Run]
    ignored: str | None


def accept(backend: Backend, forge: ForgeSettings, delivery: Delivery) -> Receipt:
    pushes = [event for event in delivery.events if isinstance(event, Push) and forge.lists(event.repository)]
    ignored = None if pushes else _why_ignored(forge, delivery)
    key = {"forge": forge.name, "external_id": delivery.id}
    with backend.store.write() as session:
        is_new = insert_new(session, ReceivedDelivery, event=delivery.event, ignored=ignored, **key)
        row_id = session.scalar(select(ReceivedDelivery.id).filter_by(**key)) if is_new else None
        requested = [runs.request(session, _repository(session, forge, p), p.ref, p.sha, row_id) for p in pushes]
    backend.queue.wake(sum(queued for _, queued in requested))
    return Receipt([run for run, _ in requested], ignored)


def _why_ignored(forge: ForgeSettings, delivery: Delivery) -> str:
    for event in delivery.events:
        if not forge.lists(event.repository):
            return f"{event.repository} is not listed in forges.{forge.name}.repositories"
    return delivery.ignored or "a deleted branch has nothing to check"


def _repository(session: Session, forge: ForgeSettings, push: Push) -> Repository:
    key = {"forge": forge.name, "name": push.repository}
    repository = session.scalar(select(Repository).filter_by(**key))
    if repository is None:
        insert_new(session, Repository, **key)
        repository = session.scalars(select(Repository).filter_by(**key)).one()
    repository.default_branch = push.default_branch or repository.default_branch
    return repository
