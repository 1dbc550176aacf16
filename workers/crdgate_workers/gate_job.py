"""A gate run's work: fetches each git source at both revisions, and judges the Application. It needs no database."""

import logging
import traceback
from contextlib import ExitStack
from dataclasses import dataclass, replace

from crdgate.backend.forges import Remote
from crdgate.backend.forges.events import BRANCHES, is_ref
from crdgate.backend.outcome import Basis, Outcome
from crdgate.backend.settings import LimitSettings
from crdgate.check import Request
from crdgate.downloads import Downloads
from crdgate.errors import CouldNotRun, MirrorError
from crdgate.gate.decide import judge_application
from crdgate.gate.question import Question, Source, main_source
from crdgate.inputs import from_paths
from crdgate.report.summary import headline
from crdgate.trees import Tree
from crdgate_workers.job import Job

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GateJob:
    usual: Job  # what every run of the main repository has
    question: Question
    remotes: dict[str, Remote]  # from the settings, by each git source's URL
    default_ref: str

    @property
    def limits(self) -> LimitSettings:
        return self.usual.limits


def judge_gate(job: GateJob) -> Outcome:
    try:
        with ExitStack() as stack:
            return _check(job, stack)
    except MirrorError as error:
        return Outcome.error(str(error), retry=not error.permanent)  # a sync is waiting, so no outage is sat out
    except CouldNotRun as error:
        return Outcome.error(str(error))
    except Exception as error:
        # Its text may quote a manifest, and so a Secret.
        frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
        log.error("judging %s failed with %s:\n%s", job.question.title, type(error).__name__, frames)
        return Outcome.error(f"internal error ({type(error).__name__}); see the worker's log", retry=True)


def _check(job: GateJob, stack: ExitStack) -> Outcome:
    usual, question, limits = job.usual, job.question, job.limits.for_engine()
    main = main_source(question.sources)
    assert main
    downloads = Downloads(fetch=True, allowed_hosts=usual.fetch.allowed_hosts, mirrors=usual.fetch.mirrors)
    request = Request(
        limits=limits,
        downloads=stack.enter_context(downloads),
        catalog=usual.fetch.catalog or None,
        remotes=tuple(url for url, remote in job.remotes.items() if remote.url == job.remotes[main.url].url),
        snapshots=usual.snapshot,
        policies=from_paths(usual.policies, limits),
        rules=usual.rules,
        members=usual.members(stack, {}),
    )
    opened: dict[tuple[str, str], Tree] = {}
    trees, gone = _trees(job, question.sources, opened, stack), None
    try:
        trees |= _trees(job, question.deployed or (), opened, stack)
    except MirrorError as error:
        if not error.permanent:
            raise
        # The new commit's own errors must still block.
        question, gone = replace(question, deployed=()), f"what was last deployed is out of reach: {error}"
    verdict, deployed = judge_application(question, trees, request), main_source(question.deployed or ())
    result, commit = verdict.result, deployed.revision if deployed else None
    report, basis = result.to_json(), Basis(commit, commit)
    if result.passed and (doubt := verdict.doubt or gone):
        return Outcome("error", f"Could not check: {doubt}", report, basis=basis)
    return Outcome("success" if result.passed else "failure", headline(result), report, basis=basis)


def _trees(
    job: GateJob, wanted: tuple[Source, ...], opened: dict[tuple[str, str], Tree], stack: ExitStack
) -> dict[tuple[str, str], Tree]:
    """Two spellings of one repository share a tree, through `opened`."""
    sources = [each for each in wanted if each.is_git]
    for source in sources:
        remote = job.remotes[source.url]
        if (remote.url, source.revision) not in opened:
            mirror = job.usual.mirror(remote)
            commit = mirror.fetch_commit(source.revision, _likely_ref(source) or job.default_ref)
            opened[remote.url, source.revision] = stack.enter_context(mirror.tree(commit))
    return {(each.url, each.revision): opened[job.remotes[each.url].url, each.revision] for each in sources}


def _likely_ref(source: Source) -> str | None:
    """For a server that gives no commit by its id."""
    name = source.fields.get("targetRevision") or "HEAD"
    ref = name if name.startswith("refs/") else BRANCHES + name
    return ref if name not in ("HEAD", source.revision) and is_ref(ref) else None
