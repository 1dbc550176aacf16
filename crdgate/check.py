"""The pipeline: files -> objects and CRDs for each target -> admission, policy, upgrade replay -> verdict.

The command line and the workers both call it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from crdgate.config import Settings
from crdgate.downloads import Downloads
from crdgate.errors import CouldNotRun, Unavailable
from crdgate.findings import Finding, Result
from crdgate.inputs import Input, Reader
from crdgate.judge import Judge
from crdgate.judging import Hearing, judge_targets
from crdgate.limits import DEFAULT_LIMITS, Limits
from crdgate.memory import Memory
from crdgate.objects import Manifest
from crdgate.policy.files import PolicyFiles, read_policies
from crdgate.rulebook import Rulebook, repository_policies
from crdgate.schemas.release import Release
from crdgate.survey import Means, Revision, Survey, Target, settings_of, take_survey
from crdgate.survey.remembered import recall_survey
from crdgate.trees import Tree
from crdgate.upgrade.changes import Changes
from crdgate.upgrade.sure_move import SureMove
from crdgate.verdict.baseline import inherit_findings
from crdgate.verdict.pairing import likeliest_origin
from crdgate.verdict.tally import Tally
from crdgate.verdict.trust import NOT_YET, excuses_differ, trusted_settings
from crdgate.weigh import Governing, weigh

if TYPE_CHECKING:
    from crdgate.members import Members


@dataclass(frozen=True, kw_only=True)
class Request:
    tree: Tree | None = None  # a whole repository; short for one input
    inputs: Sequence[Input] = ()
    crds: Sequence[Input] = ()
    base: Tree | Revision | None = None  # its findings are inherited
    stored: Tree | Revision | None = None  # its objects and CRDs are what the cluster has; `base` by default
    live: Sequence[Input] = ()  # objects read from the cluster, in place of `stored`
    trust_base: bool = False  # settings and policies come from `base`, so that a commit cannot excuse itself
    policies: Sequence[Input] = ()  # the organisation's, which the repository cannot switch off
    rules: Mapping[str, str] = field(default_factory=dict)  # the organisation's severities, likewise
    today: date = field(default_factory=lambda: datetime.now(UTC).date())
    release: Release | None = None  # outranks each target's own
    limits: Limits = DEFAULT_LIMITS
    downloads: Downloads = field(default_factory=Downloads)
    catalog: str | None = None  # a folder or URL of JSON Schemas
    remotes: tuple[str, ...] = ()  # the URLs by which the repository is known
    snapshots: Callable[[str], bytes | None] | None = None
    members: Members | None = None  # the other repositories that deploy to its clusters
    memory: Memory | None = None  # of earlier runs of this repository, under these limits
    processes: int = 1  # more are forked, which only a program with one thread can do
    progress: Callable[[str], None] = lambda _: None
    lap: Callable[[str], None] = lambda _: None  # told of each step as it ends, for whoever times them

    def revision(self, source: Tree | Revision | None = None) -> Revision:
        """The head, by default."""
        source = source or self.tree or Revision(self.inputs, self.crds)
        return source if isinstance(source, Revision) else Revision([Input(source)], self.crds)

    def means(self) -> Means:
        compares = self.base is not None or self.stored is not None
        return Means(
            reader=Reader(self.limits, self.memory or (Memory() if compares else None), self.processes),
            downloads=self.downloads,
            release=self.release,
            catalog=self.catalog,
            remotes=self.remotes,
            snapshots=self.snapshots,
            progress=self.progress,
            shared=self.members.crds_for if self.members else None,
        )


@dataclass(frozen=True)
class _Earlier:
    survey: Survey
    policies: PolicyFiles


@dataclass(frozen=True)
class Examination:
    """A result, with what it was worked out from."""

    result: Result
    survey: Survey
    governing: Governing
    moves: Sequence[SureMove] = ()  # what mends the new findings of an upgrade
    typos: Sequence[SureMove] = ()  # and the newly misspelt fields
    unweighed: Sequence[Finding] = ()  # before `rules` and exemptions had their say


def run_check(request: Request) -> Result:
    return examine(request).result


def examine(request: Request) -> Examination:
    means, tally = request.means(), Tally()
    rules = governing(request, tally)
    settings, rulebook = rules.settings, rules.rulebook
    tally.exemptions = settings.exemptions
    request.lap("settings")
    head, base = _judge_commit(request, settings, rulebook, means, tally)
    if settings.ignore and (rulebook.organisation.contents or rulebook.organisation_rules):
        # Or `ignore` would switch the organisation's policy off.
        _judge_commit(request, settings, rulebook, means, whole := Tally(), ignoring=False)
        tally.findings += [each for each in whole.findings if rulebook.is_the_organisations(each.rule)]
    earlier = base.survey.settings.exemptions if base else ()
    tally.findings = weigh(unweighed := tally.findings, rules, request.revision().inputs[0], earlier)
    result = tally.result(head.files, head.skips)
    request.lap("judging")
    told = {each.rule for each in result.findings}  # a rule may be switched off
    moves = tally.moves if "upgrade.field-pruned" in told else ()
    typos = tally.typos if "admission.unknown-field" in told else ()
    return Examination(result, head, rules, moves, typos, unweighed)


def governing(request: Request, tally: Tally) -> Governing:
    """The head's own settings and policies are always read, so that broken ones cannot merge."""
    revision = request.revision()
    settings = proposed = settings_of(revision, request.limits)
    policies = proposed_policies = repository_policies(revision.inputs[0], proposed, request.limits)
    organisation = read_policies(request.policies, request.limits)
    if request.trust_base and request.base:
        base, earlier = Settings(), request.revision(request.base)
        with suppress(CouldNotRun):  # the commit that mends them must be able to pass
            base = settings_of(earlier, request.limits)
            policies = repository_policies(earlier.inputs[0], base, request.limits)
        if excuses_differ(proposed, base) or policies.contents != proposed_policies.contents:
            tally.notes.add(NOT_YET)
        names_matter = (
            policies.name_targets or organisation.name_targets or any(each.target for each in base.exemptions)
        )
        settings = trusted_settings(proposed, base, revision.inputs[0].tree, names_matter)
    rulebook = Rulebook(policies, organisation, request.rules, request.today)
    return Governing(settings, rulebook, proposed, proposed_policies)


def _judge_commit(
    request: Request, settings: Settings, rulebook: Rulebook, means: Means, tally: Tally, ignoring: bool = True
) -> tuple[Survey, _Earlier | None]:
    base = _earlier(request, request.base, means, tally, ignoring)
    same = request.stored is None or request.stored is request.base
    stored = base if same else _earlier(request, request.stored, means, tally, ignoring)
    live = _live_objects(request.live, means.reader, tally) if request.live else None
    if base or stored or live:
        request.lap("baseline")
    head = _survey(request, request.revision(), settings, means, ignoring)
    tally.findings += inherit_findings(head.findings, base.survey.findings if base else ())
    request.lap("read")

    hearings, changes = [], Changes()
    if request.members and ignoring:
        from crdgate.members import replay_over_members

        surveys = (head, base.survey if base else None, stored.survey if stored else None)
        tally.findings += replay_over_members(request.members, *surveys, rulebook, means, changes)
        request.lap("members")
    for target in head.targets.values():
        stored_target, base_target = _counterpart(target, head, stored), _counterpart(target, head, base)
        base_judge = None
        if base and base_target:
            rules = replace(rulebook, repository=base.policies)
            base_judge = _judge(base_target, rules, None if same else stored_target, None, request.memory)
        hearings.append(Hearing(_judge(target, rulebook, stored_target, live, request.memory), base_judge))
    judge_targets(hearings, changes, tally, request.processes)
    request.lap("judging")
    return head, base


def _survey(request: Request, revision: Revision, settings: Settings, means: Means, ignoring: bool) -> Survey:
    settings = settings if ignoring else replace(settings, ignore=())
    if request.memory is None:
        return take_survey(revision, settings, means)
    return recall_survey(revision, settings, means, request.memory)


def _judge(
    target: Target, rulebook: Rulebook, stored: Target | None, live: list[Manifest] | None, memory: Memory | None
) -> Judge:
    if memory is None or live is not None:
        return Judge(target, rulebook, stored, live)
    from crdgate.recalling import RecallingJudge

    return RecallingJudge(target, rulebook, stored, memory)


def _earlier(
    request: Request, source: Tree | Revision | None, means: Means, tally: Tally, ignoring: bool
) -> _Earlier | None:
    if source is None:
        return None
    revision = request.revision(source)
    try:
        settings, policies = settings_of(revision, request.limits), PolicyFiles()
        with suppress(CouldNotRun):  # a broken pack takes nothing from what the baseline's cluster stores
            policies = repository_policies(revision.inputs[0], settings, request.limits)
        return _Earlier(_survey(request, revision, settings, means, ignoring), policies)
    except CouldNotRun as error:
        # The commit that mends broken settings must be able to pass. An outage, though, may hide an upgrade.
        if isinstance(error, Unavailable) or isinstance(error.__context__, Unavailable):
            raise
        tally.notes.add(f"The baseline cannot be read, so every object and finding counts as new: {error}")
        return None


def _counterpart(target: Target, head: Survey, earlier: _Earlier | None) -> Target | None:
    """The same target in an earlier commit, though it was renamed, split off, or had no name yet."""
    if earlier is None:
        return None
    if (same := earlier.survey.targets.get(target.name)) and same.manifests:
        return same
    left = {}
    for name, old in earlier.survey.targets.items():
        successor = head.targets.get(name) if name is not None else None
        stayed = {each.place for each in successor.manifests} if successor else set()
        left[name] = [each for each in old.manifests if each.place not in stayed]
    return next((earlier.survey.targets[name] for name in likeliest_origin(target.manifests, left)), same)


def _live_objects(sources: Sequence[Input], reader: Reader, tally: Tally) -> list[Manifest]:
    manifests, faults, _ = reader.read_all(sources)
    for fault in faults:
        if fault.fails and fault.rule != "yaml.duplicate-key":
            place = f"{fault.file}, line {fault.line or 1}"
            raise CouldNotRun(f"cannot read the stored objects in {place}: {fault.message}")
    if not manifests:
        tally.notes.add("--old holds no object, so every manifest was judged as a creation.")
    return manifests
