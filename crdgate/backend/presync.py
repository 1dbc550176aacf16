"""The Argo CD gate: gives each sync request its run, and records whether the sync may go ahead."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from crdgate.backend import repositories
from crdgate.backend.auth import audit, tokens
from crdgate.backend.auth.principals import Principal
from crdgate.backend.context import Backend
from crdgate.backend.db import insert_new
from crdgate.backend.db.gate import GATE, GateDecision, GateOverride, StoredSyncRequest
from crdgate.backend.db.models import ERROR, FAILURE, SUCCESS, Repository, Run, now
from crdgate.backend.forges.events import is_repository
from crdgate.backend.runs import heads
from crdgate.backend.settings import REPORT, Settings
from crdgate.core.errors import CouldNotRun
from crdgate.engine.sync_request import ResolvedSource, SyncRequest, main_source
from crdgate.source.downloads.access import repository_address

PENDING, ALLOW, BLOCK, UNKNOWN = "pending", "allow", "block", "unknown"
SHORTEST_ID = 7
MOST_SEARCHED = 500
MOST_SHOWN = 20
OVERRIDE_ACTION = "gate.override"
SHARED_FOR = timedelta(minutes=10)  # covers Argo CD's retries; after that, snapshots and policies may have changed
MOST_EARLIER = 200


class RepositoryNotAllowed(Exception):
    """The token lacks the gate scope in one of the repositories."""


def submit(backend: Backend, sync: SyncRequest, who: Principal) -> StoredSyncRequest:
    """Stores a sync request and queues its run, or returns an identical request whose run is still valid."""
    settings, main = backend.settings, main_source(sync.sources)
    if main is None:
        raise CouldNotRun("none of the Application's sources is a git repository, so no CRDs or policies are known.")
    known = {source.url: locate(settings, source.url) for source in sync.sources if source.is_git}
    places = {url: place for url, place in known.items() if place}
    if missing := sorted(known.keys() - places.keys()):
        raise CouldNotRun(
            f"{repository_address(missing[0])} is not among the `repositories` of any of the service's forges."
        )
    with backend.store.write() as session:
        forge, name = places[main.url]
        repository = repositories.lock_named(session, settings.forges[forge], name)
        deployed = _last_allowed(session, repository, sync) if sync.deployed is None else sync.deployed
        earlier = {source.url: locate(settings, source.url) for source in deployed if source.is_git}
        # An Application that has moved here from elsewhere starts afresh.
        sync = replace(sync, deployed=deployed if all(earlier.values()) else ())
        places |= {url: place for url, place in earlier.items() if place and sync.deployed}
        for forge, name in places.values():
            if not who.may(tokens.GATE, Repository(forge=forge, name=name)):
                raise RepositoryNotAllowed(name)
        same = select(StoredSyncRequest).filter_by(digest=sync.digest).order_by(StoredSyncRequest.run_id.desc())
        stored = session.scalar(same.limit(1))
        if stored and _is_reusable(stored.run):
            return stored
        run = Run(repository=repository, kind=GATE, cause=GATE, ref=f"gate/{sync.title}", sha=main.revision)
        run.description = heads.WAITING_TEXT
        stored = StoredSyncRequest(run=run, digest=sync.digest, application=sync.application)
        stored.body, stored.repositories = sync.to_json(), dict(places)
        session.add(stored)
    backend.queue.wake(1)
    return stored


def find(backend: Backend, run_id: int) -> StoredSyncRequest | None:
    with backend.store.read() as session:
        return session.get(StoredSyncRequest, run_id)


def locate(settings: Settings, url: str) -> tuple[str, str] | None:
    """The forge and repository that a URL means. Only these names are kept: the URL itself is never fetched."""
    wanted = repository_address(url)
    # Addresses have no port, since SSH has another. Of two forges on one host, the one whose URL matches goes first.
    for forge in sorted(settings.forges.values(), key=lambda forge: not url.startswith(forge.url.rstrip("/") + "/")):
        for base in filter(None, (forge.url, forge.ssh_url)):
            prefix = f"{repository_address(base)}/".lower()
            name = wanted[len(prefix) :]
            if wanted.lower().startswith(prefix) and is_repository(name) and forge.lists(name):
                return forge.name, name
    return None


def current_decision(backend: Backend, stored: StoredSyncRequest) -> tuple[str, GateOverride | None]:
    """The decision so far. An override needs no worker, so it also lets a sync through while the forge is down."""
    with backend.store.read() as session:
        override = session.scalar(select(GateOverride).filter_by(digest=stored.digest))
    return ALLOW if override else _by_verdict(stored.run), override


def decide(backend: Backend, stored: StoredSyncRequest, who: Principal) -> tuple[str, GateOverride | None]:
    """Like `current_decision`, and records the decision unless it is pending."""
    decision, override = current_decision(backend, stored)
    if decision != PENDING:
        sync = SyncRequest.from_json(stored.body)
        record = GateDecision(run_id=stored.run_id, application=sync.title, revisions=sync.revisions)
        record.decision, record.token, record.override_id = decision, who.name, override.id if override else None
        record.description, record.repository_id = stored.run.description, stored.run.repository_id
        record.span = stored.span
        with backend.store.write() as session:
            session.add(record)
    return decision, override


def recent_decisions(backend: Backend, stored: StoredSyncRequest) -> Sequence[GateDecision]:
    newest = select(GateDecision).filter_by(run_id=stored.run_id).order_by(GateDecision.id.desc())
    with backend.store.read() as session:
        return session.scalars(newest.limit(MOST_SHOWN)).all()


def may(who: Principal, scope: str, span: str) -> bool:
    """Whether the caller holds the scope in every repository of a sync request's `span`."""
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
    """Overrides the blocked sync of an Application at a revision. `who` is None for the command line."""
    if not by.strip() or not reason.strip():
        raise CouldNotRun("say who overrides the gate, and why: neither may be empty.")
    made = override_sync(backend, _find_blocked(backend, application, revision, run_id, who), by, reason, who)
    actor, detail = who or Principal(made.overridden_by, "command"), f"{made.overridden_by}: {made.reason}"
    audit.record(backend.store, actor, OVERRIDE_ACTION, subject(made), detail, audited_in(made))
    return made


def subject(made: GateOverride) -> str:
    return f"{made.application} at {', '.join(revision[:12] for revision in made.revisions)}"


def audited_in(made: GateOverride) -> int | None:
    """The repository for an override's audit entry. None if it spans several, so only global readers see it."""
    return None if "\n" in (made.span or "") else made.repository_id


def override_sync(
    backend: Backend, stored: StoredSyncRequest, by: str, reason: str, who: Principal | None
) -> GateOverride:
    """Overrides one sync request. Other parameters, or another revision of any source, are checked again."""
    sync, token = SyncRequest.from_json(stored.body), who.name if who and who.via == "token" else None
    if _by_verdict(stored.run) == ALLOW:
        raise CouldNotRun(f"the gate has not held up this sync of {sync.title}.")
    record = {"application": sync.title, "revisions": sync.revisions, "token": token}
    place = {"repository_id": stored.run.repository_id, "span": stored.span}
    with backend.store.write() as session:
        words = {"overridden_by": by.strip(), "reason": reason.strip()}
        if not insert_new(session, GateOverride, digest=stored.digest, **record, **place, **words):
            raise CouldNotRun(f"this sync of {sync.title} is overridden already.")
        return session.scalars(select(GateOverride).filter_by(digest=stored.digest)).one()


def runs_taken_as_deployed(backend: Backend) -> set[int]:
    """The runs that `_last_allowed` may need: each Application's newest allowed sync, and the one before it."""
    by_application: dict[object, list[tuple[int, tuple[ResolvedSource, ...]]]] = {}
    with backend.store.read() as session:
        for row in session.scalars(_allowed().execution_options(yield_per=MOST_EARLIER)):
            sync = SyncRequest.from_json(row.body)
            syncs = by_application.setdefault(_application_key(row, sync), [])
            if not syncs or (len(syncs) == 1 and syncs[0][1] != sync.sources):
                syncs.append((row.run_id, sync.sources))
    return {run_id for syncs in by_application.values() for run_id, _ in syncs}


def _application_key(stored: StoredSyncRequest, sync: SyncRequest) -> object:
    return stored.run.repository_id, sync.title, *sorted(sync.destination.items())


def _by_verdict(run: Run) -> str:
    if run.finished_at is None:
        return PENDING
    if run.state == FAILURE:
        return ALLOW if run.mode == REPORT else BLOCK
    return ALLOW if run.state == SUCCESS else UNKNOWN


def _find_blocked(
    backend: Backend, application: str, revision: str, run: int | None, who: Principal | None
) -> StoredSyncRequest:
    namespace, _, name = application.rpartition("/")
    newest = select(StoredSyncRequest).filter_by(application=name).order_by(StoredSyncRequest.run_id.desc())
    with backend.store.read() as session:
        rows = session.scalars(newest.limit(MOST_SEARCHED)).all()
    found: dict[object, StoredSyncRequest] = {}
    for row in rows:
        sync = SyncRequest.from_json(row.body)
        is_meant = namespace in ("", sync.namespace) and run in (None, row.run_id)
        matches = (
            full == revision or (len(revision) >= SHORTEST_ID and full.startswith(revision)) for full in sync.revisions
        )
        if is_meant and any(matches) and (who is None or may(who, tokens.OVERRIDE_GATE, row.span)):
            found.setdefault(_application_key(row, sync), row)
    blocked = [row for row in found.values() if _by_verdict(row.run) != ALLOW]
    if not blocked:
        raise CouldNotRun(f"the gate has held up no sync of {application} at {revision}.")
    if len(blocked) > 1:
        runs = " or ".join(str(row.run_id) for row in blocked)
        raise CouldNotRun(f"several Applications match. Name the run: {runs}.")
    return blocked[0]


def _is_reusable(run: Run) -> bool:
    return run.finished_at is None or (run.state != ERROR and now() - run.finished_at < SHARED_FOR)


def _allowed() -> Select[StoredSyncRequest]:
    decided = select(StoredSyncRequest).join(GateDecision, GateDecision.run_id == StoredSyncRequest.run_id)
    return decided.where(GateDecision.decision == ALLOW).order_by(GateDecision.id.desc())


def _last_allowed(session: Session, repository: Repository, sync: SyncRequest) -> tuple[ResolvedSource, ...]:
    """The sources of the last allowed sync. They stand in for what is deployed, which a remote Job cannot see."""
    is_its_own = (StoredSyncRequest.application == sync.application, Run.repository_id == repository.id)
    for row in session.scalars(_allowed().join(StoredSyncRequest.run).where(*is_its_own).limit(MOST_EARLIER)):
        earlier = SyncRequest.from_json(row.body)
        is_same_application = (earlier.title, earlier.destination) == (sync.title, sync.destination)
        if is_same_application and earlier.sources != sync.sources:
            return earlier.sources
    return ()
