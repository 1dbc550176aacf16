"""The job of a push or a pull request: fetches the commit, picks its baseline, checks it, and builds its patch."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from crdgate.backend.forges.events import BRANCHES
from crdgate.backend.jobs.outcome import Outcome, RunInputs
from crdgate.backend.mirror import Mirror
from crdgate.core.errors import CouldNotRun
from crdgate.engine.members import crds_digest
from crdgate.engine.pipeline import Stopwatch, run
from crdgate.engine.scenario import Revision, Scenario
from crdgate_workers.facts import gather
from crdgate_workers.job import Job, JobAttempt
from crdgate_workers.patch import Patch, build_patch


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
            tips = pool.submit(self.workspace.mirror().tips, refs)
            try:
                head = mirror.fetch_commit(self.sha, self.ref)
            finally:
                attempt.tips = tips.result()  # they count even when the commit is gone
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
        if fix := build_patch(scenario, env, report, self.workspace.limits.run_seconds - checked):
            timings["fix"] = watch.elapsed() - checked
        patch, unfixed = fix or Patch()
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
        base = mirror.last_among(head, (self.passed - {head}) | self.accepted)
        later = mirror.descendants(head, mirror.fetch_commit(tip, self.ref)) if tip and tip != head else ()
        return RunInputs(base, base, later=later)

    def _as_merged(self, mirror: Mirror, head: str, tip: str, destination: str) -> _Comparison:
        stored = mirror.last_among(tip, self.passed_on_destination | self.accepted) or tip
        fork_point = mirror.merge_base(tip, head)
        if fork_point == head:
            return _Comparison(tip, RunInputs(tip, stored, merged=head != tip, landed=True), trust_baseline=True)
        if fork_point == tip:
            return _Comparison(head, RunInputs(tip, stored), trust_baseline=True)
        if fork_point and (tree := mirror.merge(tip, head)):
            return _Comparison(tree, RunInputs(tip, stored, merged=True), trust_baseline=True)
        obstacle = "conflicts" if fork_point else "shares no history"
        note = f"This commit {obstacle} with {destination}, so it is checked as it stands, not as it would merge."
        return _Comparison(head, RunInputs(tip, stored), trust_baseline=True, notes=(note,))
