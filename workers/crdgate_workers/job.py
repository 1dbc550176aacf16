"""One run's work, from fetch to verdict. It needs no database."""

import dataclasses
import hashlib
import logging
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from crdgate.backend import history
from crdgate.backend.forges import Remote
from crdgate.backend.forges.events import BRANCHES
from crdgate.backend.membership import Membership
from crdgate.backend.mirror import Mirror
from crdgate.backend.outcome import Basis, Outcome
from crdgate.backend.settings import FetchSettings, LimitSettings
from crdgate.check import Request, examine
from crdgate.downloads import Downloads
from crdgate.errors import CouldNotRun, MirrorError
from crdgate.inputs import from_paths
from crdgate.members import Members
from crdgate.memory import Memory
from crdgate.report.summary import headline
from crdgate.stopwatch import Stopwatch
from crdgate_workers.disk import full_disk
from crdgate_workers.facts import gather
from crdgate_workers.fix import Fix, work_out
from crdgate_workers.members import MirroredMember, Read, public_address
from crdgate_workers.memories import Memories

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    mirrors: Path
    remote: Remote
    ref: str
    sha: str
    limits: LimitSettings
    destination: str | None = None  # the branch that it would be merged into
    passed: frozenset[str] = frozenset()
    passed_on_destination: frozenset[str] = frozenset()
    accepted: frozenset[str] = frozenset()
    fetch: FetchSettings = field(default_factory=FetchSettings)
    snapshots: dict[str, Path] = field(default_factory=dict)
    policies: tuple[str, ...] = ()
    rules: dict[str, str] = field(default_factory=dict)
    membership: Membership = field(default_factory=Membership)

    def mirror(self, remote: Remote) -> Mirror:
        folder = self.mirrors / f"{hashlib.sha256(remote.url.encode()).hexdigest()[:32]}.git"
        return Mirror(folder, remote, self.limits.repository_bytes, self.limits.run_seconds)

    def members(self, stack: ExitStack, read: Read, replays: bool = True) -> Members | None:
        """For `Request.members`. Nothing is fetched until the check needs it; `stack` closes what was opened."""
        if not self.membership.seats:
            return None
        others = [MirroredMember(each, self.mirror, stack, read) for each in self.membership.others]
        return Members(self.membership.seats, others, replays, repr((self.fetch.allowed_hosts, self.fetch.mirrors)))

    def snapshot(self, name: str) -> bytes | None:
        return self.snapshots[name].read_bytes() if name in self.snapshots else None


@dataclass(frozen=True)
class Plan:
    files: str  # a commit or a tree
    basis: Basis
    trust_base: bool = False
    notes: tuple[str, ...] = ()


def judge(job: Job, memories: Memories | None = None) -> Outcome:
    memory = memories.of((job.remote.url, job.limits.for_engine())) if memories else None
    mirror, asker = job.mirror(job.remote), job.mirror(job.remote)
    read: Read = {}
    watch = Stopwatch()
    tips: dict[str, str | None] = {}
    try:
        with ThreadPoolExecutor(1) as pool:  # both wait for the forge, so they wait together
            asked = pool.submit(asker.tips, [job.ref, job.destination] if job.destination else [job.ref])
            try:
                head = mirror.fetch_commit(job.sha, job.ref)
            finally:
                tips = asked.result()  # they count even when the commit is gone
        outcome = _check(job, mirror, _plan(job, mirror, head, tips), read, watch, memory)
    except MirrorError as error:
        outcome = Outcome.error(str(error), retry=not error.permanent, outage=error.outage)
        outcome = full_disk(error, job.mirrors) or outcome
    except CouldNotRun as error:
        outcome = Outcome.error(str(error))
    except Exception as error:
        # Its text may quote a manifest, and so a Secret: that is neither for a status nor for the log.
        stack = "".join(traceback.format_tb(error.__traceback__)).rstrip()
        log.error("checking %s failed with %s:\n%s", job.sha, type(error).__name__, stack)
        outcome = Outcome.error(f"internal error ({type(error).__name__}); see the worker's log", retry=True)
        outcome = full_disk(error, job.mirrors) or outcome
    return dataclasses.replace(outcome, tips=tips, basis=dataclasses.replace(outcome.basis, read=read))


def _plan(job: Job, mirror: Mirror, head: str, tips: dict[str, str | None]) -> Plan:
    if job.destination is None:
        return Plan(head, _own_history(job, mirror, head, tips[job.ref]))
    name = job.destination.removeprefix(BRANCHES)
    if tip := tips[job.destination]:
        return _as_merged(job, mirror, head, mirror.fetch_commit(tip, job.destination), name)
    if not job.ref.startswith(BRANCHES):
        raise CouldNotRun(f"the pull request's destination, {name}, does not exist")
    note = f"The default branch, {name}, does not exist, so this branch is judged against its own history."
    return Plan(head, _own_history(job, mirror, head, tips[job.ref]), notes=(note,))


def _own_history(job: Job, mirror: Mirror, head: str, tip: str | None) -> Basis:
    # A commit's own earlier pass does not count, or checking it again could find nothing new.
    base = history.last_among(mirror, head, (job.passed - {head}) | job.accepted)
    later = history.descendants(mirror, head, mirror.fetch_commit(tip, job.ref)) if tip and tip != head else ()
    return Basis(base, base, later=later)


def _as_merged(job: Job, mirror: Mirror, head: str, tip: str, destination: str) -> Plan:
    stored = history.last_among(mirror, tip, job.passed_on_destination | job.accepted) or tip
    fork_point = history.merge_base(mirror, tip, head)
    if fork_point == head:
        return Plan(tip, Basis(tip, stored, merged=head != tip, landed=True), trust_base=True)
    if fork_point == tip:
        return Plan(head, Basis(tip, stored), trust_base=True)
    if fork_point and (tree := history.merge(mirror, tip, head)):
        return Plan(tree, Basis(tip, stored, merged=True), trust_base=True)
    obstacle = "conflicts" if fork_point else "shares no history"
    note = f"This commit {obstacle} with {destination}, so it is judged as it stands, not as it would merge."
    return Plan(head, Basis(tip, stored), trust_base=True, notes=(note,))


def _check(job: Job, mirror: Mirror, plan: Plan, read: Read, watch: Stopwatch, memory: Memory | None) -> Outcome:
    basis = plan.basis
    downloads = Downloads(fetch=True, allowed_hosts=job.fetch.allowed_hosts, mirrors=job.fetch.mirrors)
    with ExitStack() as stack:
        commits = dict.fromkeys(filter(None, (basis.stored, basis.base, plan.files)))
        trees = {sha: stack.enter_context(mirror.tree(sha, memory)) for sha in commits}
        # The cluster has an upgrade that passed on the default branch. What breaks later is not that commit's doing.
        members = job.members(stack, read, replays=not (job.destination is None and plan.files in job.passed))
        request = Request(
            tree=trees[plan.files],
            base=trees[basis.base] if basis.base else None,
            stored=trees[basis.stored] if basis.stored else None,
            trust_base=plan.trust_base,
            limits=job.limits.for_engine(),
            downloads=stack.enter_context(downloads),
            catalog=job.fetch.catalog or None,
            remotes=(public_address(job.remote),),
            snapshots=job.snapshot,
            policies=from_paths(job.policies, job.limits.for_engine()),
            rules=job.rules,
            members=members,
            memory=memory,
        )
        watch.lap("fetch")
        examination = examine(dataclasses.replace(request, lap=watch.lap))
        facts = gather(examination) if job.destination is None else {}
        basis = dataclasses.replace(basis, crds=members.digest if members else None)
        if fix := work_out(request, examination, job.limits.run_seconds - watch.elapsed()):
            watch.lap("fix")
    patch, unfixed = fix or Fix()
    result = dataclasses.replace(examination.result, notes=(*plan.notes, *examination.result.notes))
    state: Final = "success" if result.passed else "failure"
    return Outcome(
        state,
        headline(result),
        result.to_json(),
        basis=basis,
        facts=facts,
        timings=watch.seconds,
        patch=patch,
        unfixed=unfixed,
    )
