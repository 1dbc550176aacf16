"""The record of every action, and of every attempt that was refused."""

from crdgate.backend.principals import Principal
from crdgate.backend.store import Store
from crdgate.backend.store.access import AuditEntry


def record(
    store: Store,
    who: Principal,
    action: str,
    subject: str,
    detail: str = "",
    repository_id: int | None = None,
    refused: bool = False,
) -> None:
    entry = AuditEntry(actor=who.name, via=who.via, action=action, subject=subject, detail=detail)
    entry.repository_id, entry.refused = repository_id, refused
    with store.write() as session:
        session.add(entry)
