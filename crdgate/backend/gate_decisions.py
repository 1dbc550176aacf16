"""Whether a sync may go ahead: by its verdict, or on someone's word. Both are recorded."""

from collections.abc import Sequence

from sqlalchemy import select

from crdgate.backend import tokens
from crdgate.backend.context import Backend
from crdgate.backend.settings import REPORT
from crdgate.backend.store import insert_new
from crdgate.backend.store.gate import GateDecision, GateOverride, GateQuestion
from crdgate.backend.store.models import FAILURE, SUCCESS, Repository, Run, Token
from crdgate.findings import CouldNotRun
from crdgate.gate.question import Question

PENDING, ALLOW, BLOCK, UNKNOWN = "pending", "allow", "block", "unknown"
SHORTEST_ID = 7
MOST_SEARCHED = 500
MOST_SHOWN = 20


def standing(backend: Backend, asked: GateQuestion) -> tuple[str, GateOverride | None]:
    """An override needs no worker, so it also lets a sync through while the forge is down."""
    with backend.store.read() as session:
        override = session.scalar(select(GateOverride).filter_by(digest=asked.digest))
    return ALLOW if override else _by_verdict(asked.run), override


def decide(backend: Backend, asked: GateQuestion, token: Token) -> tuple[str, GateOverride | None]:
    decision, override = standing(backend, asked)
    if decision != PENDING:
        question = Question.from_json(asked.body)
        record = GateDecision(run_id=asked.run_id, application=question.title, revisions=question.revisions)
        record.decision, record.token, record.override_id = decision, token.name, override.id if override else None
        with backend.store.write() as session:
            session.add(record)
    return decision, override


def given(backend: Backend, asked: GateQuestion) -> Sequence[GateDecision]:
    newest = select(GateDecision).filter_by(run_id=asked.run_id).order_by(GateDecision.id.desc())
    with backend.store.read() as session:
        return session.scalars(newest.limit(MOST_SHOWN)).all()


def covers(token: Token, asked: GateQuestion) -> bool:
    return all(tokens.covers(token, Repository(forge=forge, name=name)) for forge, name in asked.repositories.values())


def override(
    backend: Backend,
    application: str,
    revision: str,
    by: str,
    reason: str,
    run_id: int | None = None,
    token: Token | None = None,
) -> GateOverride:
    """It holds for one question: other parameters, or another revision of any source, are judged again."""
    if not by.strip() or not reason.strip():
        raise CouldNotRun("say who overrides the gate, and why: neither may be empty.")
    asked = _held_sync(backend, application, revision, run_id, token)
    question = Question.from_json(asked.body)
    record = {"application": question.title, "revisions": question.revisions, "token": token.name if token else None}
    with backend.store.write() as session:
        words = {"overridden_by": by.strip(), "reason": reason.strip()}
        if not insert_new(session, GateOverride, digest=asked.digest, **record, **words):
            raise CouldNotRun(f"this sync of {question.title} is overridden already.")
        return session.scalars(select(GateOverride).filter_by(digest=asked.digest)).one()


def _by_verdict(run: Run) -> str:
    if run.finished_at is None:
        return PENDING
    if run.state == FAILURE:
        return ALLOW if run.mode == REPORT else BLOCK
    return ALLOW if run.state == SUCCESS else UNKNOWN


def _held_sync(backend: Backend, application: str, revision: str, run: int | None, token: Token | None) -> GateQuestion:
    namespace, _, name = application.rpartition("/")
    newest = select(GateQuestion).filter_by(application=name).order_by(GateQuestion.run_id.desc())
    with backend.store.read() as session:
        rows = session.scalars(newest.limit(MOST_SEARCHED)).all()
    found: dict[object, GateQuestion] = {}
    for row in rows:
        question = Question.from_json(row.body)
        is_meant = namespace in ("", question.namespace) and run in (None, row.run_id)
        matches = (
            each == revision or (len(revision) >= SHORTEST_ID and each.startswith(revision))
            for each in question.revisions
        )
        if is_meant and any(matches) and (token is None or covers(token, row)):
            found.setdefault((row.run.repository_id, question.title, *sorted(question.destination.items())), row)
    held = [row for row in found.values() if _by_verdict(row.run) != ALLOW]
    if not held:
        raise CouldNotRun(f"the gate has held up no sync of {application} at {revision}.")
    if len(held) > 1:
        raise CouldNotRun(f"several Applications match. Name the run: {' or '.join(str(row.run_id) for row in held)}.")
    return held[0]
