"""Takes the gate's questions, and gives each its run."""

from dataclasses import replace
from datetime import timedelta

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from crdgate.backend import heads, repositories, tokens
from crdgate.backend.context import Backend
from crdgate.backend.forges.events import is_repository
from crdgate.backend.gate_decisions import ALLOW
from crdgate.backend.principals import Principal
from crdgate.backend.settings import Settings
from crdgate.backend.store.gate import GATE, GateDecision, GateQuestion
from crdgate.backend.store.models import ERROR, Repository, Run, now
from crdgate.errors import CouldNotRun
from crdgate.gate.question import Question, Source, address, main_source

SHARED_FOR = timedelta(minutes=10)  # covers Argo CD's retries; after that, snapshots and policies may have changed
MOST_EARLIER = 200


class NotCovered(Exception):
    """The token does not count in one of the repositories."""


def ask(backend: Backend, question: Question, who: Principal) -> GateQuestion:
    settings, main = backend.settings, main_source(question.sources)
    if main is None:
        raise CouldNotRun("none of the Application's sources is a git repository, so no CRDs or policies are known.")
    known = {each.url: locate(settings, each.url) for each in question.sources if each.is_git}
    places = {url: place for url, place in known.items() if place}
    if missing := sorted(known.keys() - places.keys()):
        raise CouldNotRun(f"{address(missing[0])} is not among the `repositories` of any of the service's forges.")
    with backend.store.write() as session:
        forge, name = places[main.url]
        repository = repositories.lock_named(session, settings.forges[forge], name)
        deployed = _last_allowed(session, repository, question) if question.deployed is None else question.deployed
        earlier = {each.url: locate(settings, each.url) for each in deployed if each.is_git}
        # An Application that has moved here from elsewhere starts afresh.
        question = replace(question, deployed=deployed if all(earlier.values()) else ())
        places |= {url: place for url, place in earlier.items() if place and question.deployed}
        for forge, name in places.values():
            if not who.may(tokens.GATE, Repository(forge=forge, name=name)):
                raise NotCovered(name)
        same = select(GateQuestion).filter_by(digest=question.digest).order_by(GateQuestion.run_id.desc())
        asked = session.scalar(same.limit(1))
        if asked and _still_holds(asked.run):
            return asked
        run = Run(repository=repository, kind=GATE, cause=GATE, ref=f"gate/{question.title}", sha=main.revision)
        run.description = heads.WAITING_TEXT
        asked = GateQuestion(run=run, digest=question.digest, application=question.application)
        asked.body, asked.repositories = question.to_json(), dict(places)
        session.add(asked)
    backend.queue.wake(1)
    return asked


def find(backend: Backend, run_id: int) -> GateQuestion | None:
    with backend.store.read() as session:
        return session.get(GateQuestion, run_id)


def locate(settings: Settings, url: str) -> tuple[str, str] | None:
    """The forge and repository that a URL means. Only these names are kept: the URL itself is never fetched."""
    wanted = address(url)
    # Addresses have no port, since SSH has another. Of two forges on one host, the one spelt alike goes first.
    for forge in sorted(settings.forges.values(), key=lambda each: not url.startswith(each.url.rstrip("/") + "/")):
        for base in filter(None, (forge.url, forge.ssh_url)):
            prefix = f"{address(base)}/".lower()
            name = wanted[len(prefix) :]
            if wanted.lower().startswith(prefix) and is_repository(name) and forge.lists(name):
                return forge.name, name
    return None


def _still_holds(run: Run) -> bool:
    return run.finished_at is None or (run.state != ERROR and now() - run.finished_at < SHARED_FOR)


def runs_taken_as_deployed(backend: Backend) -> set[int]:
    """What `_last_allowed` can give: each Application's newest allowed sync and, for a repeat of it, the one before."""
    kept: dict[object, list[tuple[int, tuple[Source, ...]]]] = {}
    with backend.store.read() as session:
        for row in session.scalars(_allowed().execution_options(yield_per=MOST_EARLIER)):
            question = Question.from_json(row.body)
            syncs = kept.setdefault((row.run.repository_id, question.title, *sorted(question.destination.items())), [])
            if not syncs or (len(syncs) == 1 and syncs[0][1] != question.sources):
                syncs.append((row.run_id, question.sources))
    return {run_id for syncs in kept.values() for run_id, _ in syncs}


def _allowed() -> Select[GateQuestion]:
    decided = select(GateQuestion).join(GateDecision, GateDecision.run_id == GateQuestion.run_id)
    return decided.where(GateDecision.decision == ALLOW).order_by(GateDecision.id.desc())


def _last_allowed(session: Session, repository: Repository, question: Question) -> tuple[Source, ...]:
    """On a remote cluster the Job cannot know what was deployed, so the last sync that was let through stands in."""
    is_its_own = (GateQuestion.application == question.application, Run.repository_id == repository.id)
    for row in session.scalars(_allowed().join(GateQuestion.run).where(*is_its_own).limit(MOST_EARLIER)):
        earlier = Question.from_json(row.body)
        is_same_application = (earlier.title, earlier.destination) == (question.title, question.destination)
        if is_same_application and earlier.sources != question.sources:
            return earlier.sources
    return ()
