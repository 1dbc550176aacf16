"""The pipeline: files -> objects and CRDs for each target -> admission -> upgrade replay -> baseline -> result.

The command line and the workers both call it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from crdgate.config import Settings
from crdgate.downloads import Downloads, Unavailable
from crdgate.findings import CouldNotRun, Result
from crdgate.inputs import Input, Reader
from crdgate.judge import Judge
from crdgate.limits import DEFAULT_LIMITS, Limits
from crdgate.objects import Manifest
from crdgate.schemas.release import Release
from crdgate.survey import Means, Revision, Survey, Target, settings_of, take_survey
from crdgate.trees import Tree
from crdgate.verdict.baseline import inherit_findings, inherit_problems
from crdgate.verdict.pairing import Pairing
from crdgate.verdict.severities import with_severities
from crdgate.verdict.tally import Tally
from crdgate.verdict.trust import NOT_YET, excuses_differ, trusted_settings


@dataclass(frozen=True, kw_only=True)
class Request:
    tree: Tree | None = None  # a whole repository; short for one input
    inputs: Sequence[Input] = ()
    crds: Sequence[Input] = ()
    base: Tree | Revision | None = None  # its findings are inherited
    stored: Tree | Revision | None = None  # its objects and CRDs are what the cluster has; `base` by default
    live: Sequence[Input] = ()  # objects read from the cluster, in place of `stored`
    trust_base: bool = False  # settings and policies come from `base`, so that a commit cannot excuse itself
    release: Release | None = None  # outranks each target's own
    limits: Limits = DEFAULT_LIMITS
    downloads: Downloads = field(default_factory=Downloads)
    catalog: str | None = None  # a folder or URL of JSON Schemas
    remotes: tuple[str, ...] = ()  # the URLs by which the repository is known
    snapshots: Callable[[str], bytes | None] | None = None
    progress: Callable[[str], None] = lambda _: None

    def revision(self, source: Tree | Revision | None = None) -> Revision:
        """The head, by default."""
        source = source or self.tree or Revision(self.inputs, self.crds)
        return source if isinstance(source, Revision) else Revision([Input(source)], self.crds)

    def means(self) -> Means:
        return Means(
            reader=Reader(self.limits, remember=self.base is not None or self.stored is not None),
            downloads=self.downloads,
            release=self.release,
            catalog=self.catalog,
            remotes=self.remotes,
            snapshots=self.snapshots,
            progress=self.progress,
        )


def run_check(request: Request) -> Result:
    means, tally = request.means(), Tally()
    base = _earlier_survey(request, request.base, means, tally)
    same = request.stored is None or request.stored is request.base
    stored = base if same else _earlier_survey(request, request.stored, means, tally)
    head = take_survey(request.revision(), _settings(request, tally), means)
    live = _live_objects(request.live, means.reader, tally) if request.live else None

    tally.findings += inherit_findings(head.findings, base.findings if base else ())
    for target in head.targets.values():
        stored_target, base_target = _counterpart(target, head, stored), _counterpart(target, head, base)
        base_judge = Judge(base_target, None if same else stored_target) if base_target else None
        _judge_target(Judge(target, stored_target, live), base_judge, tally)
    tally.findings = list(with_severities(tally.findings, head.settings.rules))
    return tally.result(head.files, head.skips)


def _settings(request: Request, tally: Tally) -> Settings:
    revision = request.revision()
    settings = settings_of(revision, request.limits)
    if not (request.trust_base and request.base):
        return settings
    try:
        base = settings_of(request.revision(request.base), request.limits)
    except CouldNotRun:
        base = Settings()
    if excuses_differ(settings, base):
        tally.notes.add(NOT_YET)
    return trusted_settings(settings, base, revision.inputs[0].tree)


def _earlier_survey(request: Request, source: Tree | Revision | None, means: Means, tally: Tally) -> Survey | None:
    if source is None:
        return None
    revision = request.revision(source)
    try:
        return take_survey(revision, settings_of(revision, request.limits), means)
    except CouldNotRun as error:
        # The commit that mends broken settings must be able to pass. An outage, though, may hide an upgrade.
        if isinstance(error, Unavailable) or type(error.__context__) is Unavailable:
            raise
        tally.notes.add(f"The baseline cannot be read, so every object and finding counts as new: {error}")
        return None


def _counterpart(target: Target, head: Survey, earlier: Survey | None) -> Target | None:
    """The same target in an earlier commit, though it was renamed, or had no name yet."""
    if earlier is None:
        return None
    if (same := earlier.targets.get(target.name)) and same.manifests:
        return same
    places = {manifest.place for manifest in target.manifests}
    gone = (each for each in earlier.targets.values() if each.name is None or each.name not in head.targets)
    shared = [(len(places & {manifest.place for manifest in each.manifests}), each) for each in gone]
    count, likeliest = max(shared, key=lambda pair: pair[0], default=(0, None))
    return likeliest if count else same


def _judge_target(judge: Judge, base: Judge | None, tally: Tally) -> None:
    target = judge.target
    earlier = base and Pairing(target.manifests, base.target.manifests, target.cluster.is_namespaced)
    for manifest in target.manifests:
        answer = judge.answer(manifest)
        # The baseline is judged only where it can excuse something.
        if base and earlier and (answer.problems or answer.skipped):
            olds = earlier.candidates(manifest) or (earlier.regrouped(manifest) if answer.skipped else [])
            if len(olds) == 1:
                answer.problems = inherit_problems(manifest, answer, olds[0], base.answer(olds[0]))
        tally.add(target.name, manifest, answer)
    if changes := judge.crd_findings():
        named = {(each.file, each.line) for each in tally.findings if each.rule == "crd.invalid"}
        changes = [each for each in changes if each.rule != "crd.invalid" or (each.file, each.line) not in named]
        tally.findings += inherit_findings(changes, base.crd_findings() if base else ())


def _live_objects(sources: Sequence[Input], reader: Reader, tally: Tally) -> list[Manifest]:
    manifests, faults, _ = reader.read_all(sources)
    for fault in faults:
        if fault.fails and fault.rule != "yaml.duplicate-key":
            place = f"{fault.file}, line {fault.line or 1}"
            raise CouldNotRun(f"cannot read the stored objects in {place}: {fault.message}")
    if not manifests:
        tally.notes.add("--old holds no object, so every manifest was judged as a creation.")
    return manifests
