"""The gate's job: fetches each git source at both revisions, and checks the Application."""

from dataclasses import dataclass, replace

from crdgate.backend.forges.base import GitRemote
from crdgate.backend.forges.events import BRANCHES, is_ref
from crdgate.backend.jobs.outcome import Outcome, RunInputs
from crdgate.core.errors import MirrorError
from crdgate.engine.gate import check_sync
from crdgate.engine.sync_request import ResolvedSource, SyncRequest, main_source
from crdgate.source.trees import Tree
from crdgate_workers.job import Job, JobAttempt

_Trees = dict[tuple[str, str], Tree]  # by URL and commit


@dataclass(frozen=True)
class GateJob(Job):
    waits_out_outages = False  # a sync is waiting

    request: SyncRequest
    remotes: dict[str, GitRemote]  # from the settings, by each git source's URL
    default_ref: str

    def work(self, attempt: JobAttempt) -> Outcome:
        request, main = self.request, main_source(self.request.sources)
        assert main
        own_urls = tuple(url for url, remote in self.remotes.items() if remote.url == self.remotes[main.url].url)
        env = replace(self.workspace.environment(attempt), remotes=own_urls)
        opened: _Trees = {}
        trees, gone = self._trees(request.sources, opened, attempt), None
        try:
            trees |= self._trees(request.deployed or (), opened, attempt)
        except MirrorError as error:
            if not error.permanent:
                raise
            # The new commit's own errors must still block.
            request, gone = replace(request, deployed=()), f"what was last deployed is out of reach: {error}"
        (result, gap), deployed = check_sync(request, trees, env), main_source(request.deployed or ())
        commit = deployed.revision if deployed else None
        outcome = Outcome.of(result, RunInputs(commit, commit))
        if result.passed and (gap := gap or gone):
            return replace(Outcome.error(gap), report=outcome.report, inputs=outcome.inputs)
        return outcome

    def _trees(self, wanted: tuple[ResolvedSource, ...], opened: _Trees, attempt: JobAttempt) -> _Trees:
        """Opens each git source at its revision. Two URLs of one repository share a tree, through `opened`."""
        trees = {}
        for source in (source for source in wanted if source.is_git):
            remote = self.remotes[source.url]
            if (remote.url, source.revision) not in opened:
                mirror = self.workspace.mirror(remote)
                commit = mirror.fetch_commit(source.revision, _likely_ref(source) or self.default_ref)
                opened[remote.url, source.revision] = attempt.stack.enter_context(mirror.tree(commit))
            trees[source.url, source.revision] = opened[remote.url, source.revision]
        return trees


def _likely_ref(source: ResolvedSource) -> str | None:
    """The ref that probably holds the revision, for a server that does not let a commit be fetched by id."""
    name = source.fields.get("targetRevision") or "HEAD"
    ref = name if name.startswith("refs/") else BRANCHES + name
    return ref if name not in ("HEAD", source.revision) and is_ref(ref) else None
