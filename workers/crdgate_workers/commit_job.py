"""The job of a push or a pull request: fetches the commit, picks its baseline, checks it, and works out its patch."""

import logging
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from crdgate.backend.forges.events import BRANCHES
from crdgate.backend.git.mirror import Mirror, descendants, last_among, merge, merge_base
from crdgate.backend.jobs.outcome import Outcome, RunInputs
from crdgate.core.errors import CouldNotRun
from crdgate.engine.members import crds_digest
from crdgate.engine.pipeline import Report, Stopwatch, run
from crdgate.engine.scenario import Environment, Revision, Scenario
from crdgate.engine.upgrade import plan_fix
from crdgate.upgrade.fix import FixPlan, unified_diff
from crdgate.upgrade.fix.output import refusal_notes
from crdgate_workers.facts import gather
from crdgate_workers.job import Job, JobAttempt

LONGEST_SECONDS = 20
# Edits are tried by checking everything again. In a large repository, that is too long a wait for a typo.
MOST_OBJECTS_FOR_TYPOS = 500
MOST_NOTES = 20
_FIXABLE = ("upgrade.field-pruned", "admission.unknown-field")
log = logging.getLogger(__name__)


class Fix(NamedTuple):
    patch: bytes | None = None
    unfixed: tuple[str, ...] = ()


class _OutOfTime(BaseException):
    """No `except Exception` in the engine may take it for a fault of the files."""


def work_out(scenario: Scenario, env: Environment, report: Report, seconds_left: float) -> Fix | None:
    """None if there is nothing to fix."""
    rules = {finding.rule for finding in report.result.findings}  # one may be switched off
    if report.result.checked > MOST_OBJECTS_FOR_TYPOS:
        rules.discard("admission.unknown-field")
    moves = [move for rule in _FIXABLE if rule in rules for move in report.moves(rule)]
    if not moves:
        return None
    try:
        with _at_most(min(LONGEST_SECONDS, seconds_left / 2)):
            return _as_patch(plan_fix(scenario, env, report, moves)[0])
    except _OutOfTime:
        if env.cache:
            env.cache.clear()  # it may have been stopped halfway through compiling a schema
        return Fix(unfixed=("There is no patch: working it out took too long.",))
    except Exception as error:
        log.error("working out a patch failed with %s", type(error).__name__)  # its text may quote a Secret
        return Fix(unfixed=("There is no patch: working it out failed. The verdict does not depend on it.",))


def _as_patch(plan: FixPlan) -> Fix:
    notes = refusal_notes(plan)
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"Not fixed: {len(notes) - MOST_NOTES:,} more."]
    try:
        return Fix(unified_diff(plan) or None, tuple(notes))
    except CouldNotRun:
        return Fix(unfixed=("There is no patch: it would show a Secret's values, which lie next to an edit.",))


@contextmanager
def _at_most(seconds: float) -> Iterator[None]:
    """Signals reach only the main thread, which is where the checking process works."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop(*_: object) -> None:
        raise _OutOfTime

    handler, timer = signal.signal(signal.SIGALRM, stop), (0.0, 0.0)
    try:
        timer = signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.001))
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


class _Comparison(NamedTuple):
    files: str  # a commit, or the tree of a merge
    inputs: RunInputs
    trust_baseline: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class CommitJob(Job):
    ref: str
    sha: str
    destination: str | None = None  # the branch that it would be merged into
    passed: frozenset[str] = frozenset()
    passed_on_destination: frozenset[str] = frozenset()
    accepted: frozenset[str] = frozenset()

    def work(self, attempt: JobAttempt) -> Outcome:
        watch, mirror = Stopwatch(), self.workspace.mirror()
        with ThreadPoolExecutor(1) as pool:  # both wait for the forge, so they wait together
            refs = [self.ref, self.destination] if self.destination else [self.ref]
            asked = pool.submit(self.workspace.mirror().tips, refs)
            try:
                head = mirror.fetch_commit(self.sha, self.ref)
            finally:
                attempt.tips = asked.result()  # they count even when the commit is gone
        files, inputs, trust_baseline, notes = self._comparison(mirror, head, attempt.tips)

        # The cluster has an upgrade that passed on the default branch. What breaks later is not that commit's doing.
        env = self.workspace.environment(attempt, replays=not (self.destination is None and files in self.passed))
        if attempt.caches:
            env = replace(env, cache=attempt.caches.of((self.workspace.remote.url, env.limits)))
        commits = dict.fromkeys(filter(None, (inputs.stored, inputs.base, files)))
        at = {sha: Revision.of(attempt.stack.enter_context(mirror.tree(sha, env.cache))) for sha in commits}
        scenario = Scenario(
            at[files], at.get(inputs.base or ""), at.get(inputs.stored or ""), trust_baseline=trust_baseline
        )
        watch.lap("fetch")

        report = run(scenario, env)
        facts = gather(report) if self.destination is None else {}
        inputs = replace(inputs, crds=crds_digest(report.desired, env.members.bindings) if env.members else None)
        timings, checked = {**watch.seconds, **report.timings}, watch.elapsed()
        if fix := work_out(scenario, env, report, self.workspace.limits.run_seconds - checked):
            timings["fix"] = watch.elapsed() - checked
        patch, unfixed = fix or Fix()
        result = replace(report.result, notes=(*notes, *report.result.notes))
        return replace(Outcome.of(result, inputs), facts=facts, timings=timings, patch=patch, unfixed=unfixed)

    def _comparison(self, mirror: Mirror, head: str, tips: dict[str, str | None]) -> _Comparison:
        if self.destination is None:
            return _Comparison(head, self._own_history(mirror, head, tips[self.ref]))
        name = self.destination.removeprefix(BRANCHES)
        if tip := tips[self.destination]:
            return self._as_merged(mirror, head, mirror.fetch_commit(tip, self.destination), name)
        if not self.ref.startswith(BRANCHES):
            raise CouldNotRun(f"the pull request's destination, {name}, does not exist")
        note = f"The default branch, {name}, does not exist, so this branch is checked against its own history."
        return _Comparison(head, self._own_history(mirror, head, tips[self.ref]), notes=(note,))

    def _own_history(self, mirror: Mirror, head: str, tip: str | None) -> RunInputs:
        # A commit's own earlier pass does not count, or checking it again could find nothing new.
        base = last_among(mirror, head, (self.passed - {head}) | self.accepted)
        later = descendants(mirror, head, mirror.fetch_commit(tip, self.ref)) if tip and tip != head else ()
        return RunInputs(base, base, later=later)

    def _as_merged(self, mirror: Mirror, head: str, tip: str, destination: str) -> _Comparison:
        stored = last_among(mirror, tip, self.passed_on_destination | self.accepted) or tip
        fork_point = merge_base(mirror, tip, head)
        if fork_point == head:
            return _Comparison(tip, RunInputs(tip, stored, merged=head != tip, landed=True), trust_baseline=True)
        if fork_point == tip:
            return _Comparison(head, RunInputs(tip, stored), trust_baseline=True)
        if fork_point and (tree := merge(mirror, tip, head)):
            return _Comparison(tree, RunInputs(tip, stored, merged=True), trust_baseline=True)
        obstacle = "conflicts" if fork_point else "shares no history"
        note = f"This commit {obstacle} with {destination}, so it is checked as it stands, not as it would merge."
        return _Comparison(head, RunInputs(tip, stored), trust_baseline=True, notes=(note,))
