"""Whether a sync may go ahead: by its verdict, or on someone's word. Both are recorded."""

from collections.abc import Sequence

from sqlalchemy import select

from crdgate.backend import audit, tokens
from crdgate.backend.context import Backend
from crdgate.backend.principals import Principal
from crdgate.backend.settings import REPORT
from crdgate.backend.store import insert_new
from crdgate.backend.store.gate import GateDecision, GateOverride, GateQuestion
from crdgate.backend.store.models import FAILURE, SUCCESS, Repository, Run
from crdgate.errors import CouldNotRun
from crdgate.gate.question import Question

PENDING, ALLOW, BLOCK, UNKNOWN = "pending", "allow", "block", "unknown"
SHORTEST_ID = 7
MOST_SEARCHED = 500
MOST_SHOWN = 20
OVERRIDE_ACTION = "gate.override"


def standing(backend: Backend, asked: GateQuestion) -> tuple[str, GateOverride | None]:
    """An override needs no worker, so it also lets a sync through while the forge is down."""
    with backend.store.read() as session:
        override = session.scalar(select(GateOverride).filter_by(digest=asked.digest))
    return ALLOW if override else _by_verdict(asked.run), override


def decide(backend: Backend, asked: GateQuestion, who: Principal) -> tuple[str, GateOverride | None]:
    decision, override = standing(backend, asked)
    if decision != PENDING:
        question = Question.from_json(asked.body)
        record = GateDecision(run_id=asked.run_id, application=question.title, revisions=question.revisions)
        record.decision, record.token, record.override_id = decision, who.name, override.id if override else None
        record.description, record.repository_id = asked.run.description, asked.run.repository_id
        record.span = asked.span
        with backend.store.write() as session:
            session.add(record)
    return decision, override


def given(backend: Backend, asked: GateQuestion) -> Sequence[GateDecision]:
    newest = select(GateDecision).filter_by(run_id=asked.run_id).order_by(GateDecision.id.desc())
    with backend.store.read() as session:
        return session.scalars(newest.limit(MOST_SHOWN)).all()


def may(who: Principal, scope: str, span: str) -> bool:
    """In every repository of a question's `span`."""
    places = (line.partition(":") for line in span.split("\n"))
    return all(who.may(scope, Repository(forge=forge, name=name)) for forge, _, name in places)


def override(
    backend: Backend,
    application: str,
    revision: str,
    by: str,
    reason: str,
    run_id: int | None = None,
    who: Principal | None = None,
) -> GateOverride:
    """Finds the sync by its names. Without `who`, it is the command, which has the service's own settings."""
    if not by.strip() or not reason.strip():
        raise CouldNotRun("say who overrides the gate, and why: neither may be empty.")
    made = let_through(backend, _held_sync(backend, application, revision, run_id, who), by, reason, who)
    actor, detail = who or Principal(made.overridden_by, "command"), f"{made.overridden_by}: {made.reason}"
    audit.record(backend.store, actor, OVERRIDE_ACTION, subject(made), detail, audited_in(made))
    return made


def subject(made: GateOverride) -> str:
    return f"{made.application} at {', '.join(each[:12] for each in made.revisions)}"


def audited_in(made: GateOverride) -> int | None:
    """An entry in the audit log has one repository. One that spans several is for who reads them all."""
    return None if "\n" in (made.span or "") else made.repository_id


def let_through(backend: Backend, asked: GateQuestion, by: str, reason: str, who: Principal | None) -> GateOverride:
    """It holds for one question: other parameters, or another revision of any source, are judged again."""
    question, token = Question.from_json(asked.body), who.name if who and who.via == "token" else None
    if _by_verdict(asked.run) == ALLOW:
        raise CouldNotRun(f"the gate has not held up this sync of {question.title}.")
    record = {"application": question.title, "revisions": question.revisions, "token": token}
    place = {"repository_id": asked.run.repository_id, "span": asked.span}
    with backend.store.write() as session:
        words = {"overridden_by": by.strip(), "reason": reason.strip()}
        if not insert_new(session, GateOverride, digest=asked.digest, **record, **place, **words):
            raise CouldNotRun(f"this sync of {question.title} is overridden already.")
        return session.scalars(select(GateOverride).filter_by(digest=asked.digest)).one()


def _by_verdict(run: Run) -> str:
    if run.finished_at is None:
        return PENDING
    if run.state == FAILURE:
        return ALLOW if run.mode == REPORT else BLOCK
    return ALLOW if run.state == SUCCESS else UNKNOWN


def _held_sync(
    backend: Backend, application: str, revision: str, run: int | None, who: Principal | None
) -> GateQuestion:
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
        if is_meant and any(matches) and (who is None or may(who, tokens.OVERRIDE_GATE, row.span)):
            found.setdefault((row.run.repository_id, question.title, *sorted(question.destination.items())), row)
    held = [row for row in found.values() if _by_verdict(row.run) != ALLOW]
    if not held:
        raise CouldNotRun(f"the gate has held up no sync of {application} at {revision}.")
    if len(held) > 1:
        raise CouldNotRun(f"several Applications match. Name the run: {' or '.join(str(row.run_id) for row in held)}.")
    return held[0]
