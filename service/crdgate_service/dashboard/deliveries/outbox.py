"""What could not be sent to the forges."""

from dataclasses import dataclass
from typing import Literal

from flask import abort
from sqlalchemy import func, select
from sqlalchemy.orm import lazyload

from crdgate.backend.auth.principals import Principal
from crdgate.backend.auth.tokens import READ_RUNS, WRITE_RUNS
from crdgate.backend.db.models import FAILED, WAITING, Message, Repository
from crdgate.backend.db.text_search import has_text
from crdgate.backend.notify import outbox
from crdgate_service.addresses import root
from crdgate_service.routing import Done
from crdgate_service.shapes import Paging, RepositoryName, Searched, Time
from crdgate_service.state import backend


class OutboxSearch(Searched):
    state: Literal["retrying", "failed", "replaced"] | None = None
    kind: Literal["status", "comment"] | None = None


@dataclass(frozen=True)
class UnsentMessage:
    id: int
    repository: RepositoryName
    run_id: int
    kind: str
    subject: str
    status: str | None
    state: str
    reason: str
    attempts: int
    created_at: Time
    next_try: Time | None
    may_retry: bool


@dataclass(frozen=True)
class OutboxList:
    retrying: int
    failed: int
    replaced: int
    messages: list[UnsentMessage]
    paging: Paging


@dataclass(frozen=True)
class RetriedMessage:
    id: int


def list_outbox(who: Principal, arguments: OutboxSearch) -> OutboxList:
    """The statuses and comments that a forge has not taken, newest first.

    One is `retrying`, has `failed` for good, or has failed and been `replaced` by a newer one.
    """
    replaced, failed = outbox.is_replaced(), Message.state == FAILED
    states = {"retrying": Message.state == WAITING, "failed": failed & ~replaced, "replaced": failed & replaced}
    with backend().store.read() as session:
        wanted = [who.reaches(session, READ_RUNS, Message.repository_id), Message.state.in_((WAITING, FAILED))]
        wanted.append(Message.last_error.is_not(None))
        if arguments.kind:
            wanted.append(Message.kind == arguments.kind)
        if arguments.q:
            named = select(Repository.id).where(has_text(session, arguments.q, Repository.name))
            wanted.append(Message.repository_id.in_(named) | has_text(session, arguments.q, Message.subject))
        counted = select(func.count(), func.count().filter(states["retrying"]), func.count().filter(states["failed"]))
        total, retrying, given_up = session.execute(counted.select_from(Message).where(*wanted)).one()
        counts = {None: total, "retrying": retrying, "failed": given_up, "replaced": total - retrying - given_up}
        paging = Paging.of(counts[arguments.state], arguments.page)
        if arguments.state:
            wanted.append(states[arguments.state])
        newest = select(Message, replaced).options(lazyload(Message.run)).where(*wanted).order_by(Message.id.desc())
        messages = [_unsent(who, *each) for each in session.execute(newest.offset(paging.offset).limit(paging.size))]
    return OutboxList(retrying, given_up, counts["replaced"], messages, paging)


def retry_message(who: Principal, message_id: int) -> Done[RetriedMessage]:
    """Tries a status or a comment again now. One that a newer one has replaced is never sent."""
    with backend().store.read() as session:
        message = session.get(Message, message_id)
    if message is None or not any(who.may(scope, message.repository) for scope in (READ_RUNS, WRITE_RUNS)):
        abort(404, "There is no such message in your repositories.")
    if not who.may(WRITE_RUNS, message.repository):
        abort(403, "You may not retry messages in this repository.")
    outbox.retry(backend(), message.id, message.repository_id)
    return Done(
        RetriedMessage(message.id),
        f"{message.kind} on {message.subject} of {message.repository.name}",
        repository_id=message.repository_id,
        message=f"The {message.kind} is due again. It leaves this list once the forge takes it.",
        then=f"{root()}deliveries/outbox",
    )


def _unsent(who: Principal, message: Message, replaced: bool) -> UnsentMessage:
    waits = message.state == WAITING
    return UnsentMessage(
        id=message.id,
        repository=RepositoryName.of(message.repository),
        run_id=message.run_id,
        kind=message.kind,
        subject=message.subject,
        status=message.body.get("state"),
        state="retrying" if waits else "replaced" if replaced else "failed",
        reason=outbox.redact(backend().settings, message.last_error or ""),
        attempts=message.attempts,
        created_at=message.created_at,
        next_try=message.due_at if waits else None,
        may_retry=who.may(WRITE_RUNS, message.repository) and not outbox.why_not_retry(message, replaced),
    )
