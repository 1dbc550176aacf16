"""A plan's tasks: fetching the new CRDs, and replaying them over one default branch. They need no database."""

import logging
import traceback
from contextlib import ExitStack
from dataclasses import dataclass

from crdgate.backend import plan_crds
from crdgate.backend.forges.events import BRANCHES
from crdgate.backend.outcome import Basis, Outcome
from crdgate.backend.settings import LimitSettings
from crdgate.check import Request
from crdgate.config import CrdSource, parse_source
from crdgate.downloads import Downloads
from crdgate.errors import CouldNotRun, MirrorError, Unavailable
from crdgate.impact import assess
from crdgate.inputs import Input, from_paths
from crdgate.schemas.release import Release
from crdgate.survey.targets import load_named
from crdgate.trees import MemoryTree, Tree
from crdgate_workers.job import Job
from crdgate_workers.members import public_address

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlanJob:
    usual: Job  # its `sha` is unused, and an empty `ref` means the branch that the remote's HEAD names
    crds: bytes | None = None  # to replay. Without them, the job is to fetch one of the next two
    source: str | None = None
    path: str = ""  # in the repository

    @property
    def limits(self) -> LimitSettings:
        return self.usual.limits


def judge_plan(job: PlanJob) -> Outcome:
    try:
        with ExitStack() as stack:
            return _replay(job.usual, job.crds, stack) if job.crds else _fetch(job, stack)
    except MirrorError as error:
        return Outcome.error(str(error), retry=not error.permanent, outage=error.outage)
    except CouldNotRun as error:
        return Outcome.error(str(error), retry=isinstance(error, Unavailable))
    except Exception as error:
        # Its text may quote a manifest, and so a Secret.
        frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
        log.error("a plan's task failed with %s:\n%s", type(error).__name__, frames)
        return Outcome.error(f"internal error ({type(error).__name__}); see the worker's log", retry=True)


def _fetch(job: PlanJob, stack: ExitStack) -> Outcome:
    source = parse_source(job.source) if job.source else CrdSource(path=job.path)
    tree = MemoryTree({}) if job.source else _tip(job.usual, stack)[1]
    means = _request(job.usual, tree, stack).means()
    try:
        crds = plan_crds.pack(load_named(source, means.context(Input(tree), Release()), means))
    except CouldNotRun as error:
        cause = error.__cause__ or error  # without the words about .crdgate.yaml
        return Outcome.error(str(cause), retry=isinstance(cause, Unavailable))
    return Outcome("success", f"{len(crds.kinds)} CRDs", facts={"crds": crds})


def _replay(job: Job, crds: bytes, stack: ExitStack) -> Outcome:
    commit, tree = _tip(job, stack)
    impact = assess(_request(job, tree, stack), plan_crds.unpack(crds))
    return Outcome("success", impact.verdict, basis=Basis(commit), facts={"impact": impact})


def _tip(job: Job, stack: ExitStack) -> tuple[str, Tree]:
    """The forge is asked, since a delivery may have been lost."""
    mirror = job.mirror(job.remote)
    branch = job.ref.removeprefix(BRANCHES) or mirror.default_branch()
    ref = f"{BRANCHES}{branch}"
    if not branch or not (tip := mirror.tips([ref])[ref]):
        raise CouldNotRun(
            f"the repository has no branch {branch}" if branch else "the repository has no default branch"
        )
    commit = mirror.fetch_commit(tip, ref)
    return commit, stack.enter_context(mirror.tree(commit))


def _request(job: Job, tree: Tree, stack: ExitStack) -> Request:
    limits = job.limits.for_engine()
    downloads = Downloads(fetch=True, allowed_hosts=job.fetch.allowed_hosts, mirrors=job.fetch.mirrors)
    return Request(
        tree=tree,
        limits=limits,
        downloads=stack.enter_context(downloads),
        catalog=job.fetch.catalog or None,
        remotes=(public_address(job.remote),),
        snapshots=job.snapshot,
        policies=from_paths(job.policies, limits),
        rules=job.rules,
        members=job.members(stack, {}, replays=False),
    )
