"""A plan's jobs: fetching the new CRDs, and replaying them over one default branch."""

from dataclasses import dataclass

from crdgate.backend.forges.events import BRANCHES
from crdgate.backend.jobs.outcome import Outcome, RunInputs
from crdgate.backend.plans.crds import pack, unpack
from crdgate.config import CrdSource, parse_source
from crdgate.core.errors import CouldNotRun
from crdgate.core.kube_version import KubeVersion
from crdgate.engine.impact import assess
from crdgate.engine.scenario import Environment, Revision
from crdgate.engine.targets import load_crd_source
from crdgate.source.inputs import Input
from crdgate.source.trees import MemoryTree, Tree
from crdgate_workers.job import Job, JobAttempt


@dataclass(frozen=True)
class PlanJob(Job):
    ref: str = ""  # empty for the branch that the remote's HEAD names
    crds: bytes | None = None  # to replay. Without them, the job is to fetch one of the next two
    source: str | None = None
    path: str = ""  # in the repository

    def work(self, attempt: JobAttempt) -> Outcome:
        env = self.workspace.environment(attempt, replays=False)
        if not self.crds:
            return self._fetch_crds(attempt, env)
        commit, tree = self._tip(attempt)
        impact = assess(Revision.of(tree), env, unpack(self.crds))
        return Outcome("success", impact.verdict, inputs=RunInputs(commit), facts={"impact": impact})

    def _fetch_crds(self, attempt: JobAttempt, env: Environment) -> Outcome:
        source = parse_source(self.source) if self.source else CrdSource(path=self.path)
        tree = MemoryTree({}) if self.source else self._tip(attempt)[1]
        crds = pack(load_crd_source(source, env.context(Input(tree), KubeVersion()), env))
        return Outcome("success", f"{len(crds.kinds)} CRDs", facts={"crds": crds})

    def _tip(self, attempt: JobAttempt) -> tuple[str, Tree]:
        """The branch's tip and its files, from the forge itself, since a webhook may have been lost."""
        mirror = self.workspace.mirror()
        branch = self.ref.removeprefix(BRANCHES) or mirror.default_branch()
        ref = f"{BRANCHES}{branch}"
        if not branch or not (tip := mirror.tips([ref])[ref]):
            raise CouldNotRun(
                f"the repository has no branch {branch}" if branch else "the repository has no default branch"
            )
        commit = mirror.fetch_commit(tip, ref)
        return commit, attempt.stack.enter_context(mirror.tree(commit))
