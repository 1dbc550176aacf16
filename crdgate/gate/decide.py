"""The gate's pipeline: the Application's own objects, and the others that its CRD changes would break."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from crdgate.check import Request, governing
from crdgate.config import SETTINGS_FILE, Exemption, Settings
from crdgate.errors import CouldNotRun, Unavailable
from crdgate.findings import Finding, Result
from crdgate.gate.question import Question
from crdgate.gate.scene import Scene, Trees, cluster_of, entry_of, repository_of, set_scene
from crdgate.inputs import Input
from crdgate.judge import Judge
from crdgate.limits import Limits
from crdgate.members import replay_over_members
from crdgate.objects import Manifest, value_at
from crdgate.policy.files import PolicyFiles
from crdgate.render.model import Rendered
from crdgate.rulebook import repository_policies
from crdgate.schemas.catalog import GroupKind
from crdgate.survey import Means, Revision, Target, settings_of
from crdgate.upgrade.changes import Changes
from crdgate.verdict.baseline import inherit_findings, inherit_problems
from crdgate.verdict.pairing import Pairing
from crdgate.verdict.tally import Tally
from crdgate.weigh import Governing, weigh

_ORDERING = "upgrade.ordering"
_HOOKS = ("argocd.argoproj.io/hook", "helm.sh/hook")


@dataclass(frozen=True)
class Verdict:
    result: Result
    doubt: str | None  # why a result without errors would not clear the sync


@dataclass(frozen=True)
class _Deployed:
    scene: Scene
    policies: PolicyFiles


def judge_application(question: Question, trees: Trees, request: Request) -> Verdict:
    """`request` gives the limits, downloads and organisation's policy. The files come from `trees`."""
    repository, tally, changes = repository_of(question.sources, trees), Tally(), Changes()
    request = replace(request, tree=repository.tree)
    means, entry = request.means(), entry_of(question)
    rules = governing(request, tally)
    settings, rulebook, tally.exemptions = rules.settings, rules.rulebook, rules.settings.exemptions
    head = set_scene(question, question.sources, trees, settings, means)
    base, unread = _deployed(question, trees, settings, request.limits, means, tally)

    judge = Judge(head.home, rulebook, _as_stored(base.scene.home) if base else None)
    base_judge = Judge(base.scene.home, replace(rulebook, repository=base.policies)) if base else None
    _judge_own(judge, base_judge, entry, changes, tally)
    if base and (kinds := _kinds_deployed(entry, head, base.scene)):
        for target, stored in _neighbours(head, base.scene, question):
            _judge_others(Judge(target, rulebook, _as_stored(stored)), kinds, entry, changes, tally)
        if request.members:
            surveys = (head.survey, base.scene.survey, base.scene.survey)
            tally.findings += replay_over_members(request.members, *surveys, rulebook, means, changes, only=kinds)
    named = {(each.file, each.line) for each in tally.findings if each.rule == "crd.invalid"}
    tally.findings += [
        each
        for each in judge.other_findings(changes)
        if each.entry == entry and not (each.rule == "crd.invalid" and (each.file, each.line) in named)
    ]
    tally.findings += inherit_findings(_about_files(head), _about_files(base.scene) if base else ())

    earlier = base.scene.survey.settings.exemptions if base else ()
    weighed = _weigh(tally.findings, rules, repository, earlier)
    tally.findings = [each for each in weighed if each.file != SETTINGS_FILE]
    files = set().union(*(part.inputs for part in head.parts))
    result = tally.result(len(files), [skip for part in head.parts for skip in part.skips])
    if doubt := _out_of_reach(head.parts) or unread:
        found = tuple(each for each in result.findings if each.rule != "coverage.nothing-checked")
        return Verdict(replace(result, findings=found), doubt)
    return Verdict(result, None)


def _deployed(
    question: Question, trees: Trees, head_settings: Settings, limits: Limits, means: Means, tally: Tally
) -> tuple[_Deployed | None, str | None]:
    """What was last deployed, and the doubt if some of it is not known."""
    if not question.deployed:
        tally.notes.add("No earlier deployment is known, so every object and finding counts as new.")
        return None, None
    for stand_in in (None, head_settings):  # the commit that mends broken settings must be able to sync
        try:
            repository = repository_of(question.deployed, trees)
            settings, policies = stand_in or settings_of(Revision([repository]), limits), PolicyFiles()
            with suppress(CouldNotRun):  # a broken pack takes nothing from what the cluster stores
                policies = repository_policies(repository, settings, limits)
            scene = set_scene(question, question.deployed, trees, settings, means)
        except CouldNotRun as error:
            if isinstance(error, Unavailable) or isinstance(error.__context__, Unavailable):
                raise
            cause = str(error)
            continue
        if stand_in:
            tally.notes.add("The settings last deployed cannot be used, so this commit's stand in for them.")
        # A source that does not render deployed nothing.
        gap = _out_of_reach([part for part in scene.parts if not any(each.fails for each in part.findings)])
        return _Deployed(scene, policies), gap and f"in what was last deployed, {gap}"
    tally.notes.add("What was last deployed cannot be read, so every object and finding counts as new.")
    return None, f"what was last deployed cannot be read: {cause}"


def _as_stored(target: Target) -> Target:
    """A hook is deleted and created again, so nothing in it is immutable."""

    def is_hook(manifest: Manifest) -> bool:
        return any(type(value_at(manifest.value, ("metadata", "annotations", key))) is str for key in _HOOKS)

    return replace(target, manifests=[each for each in target.manifests if not is_hook(each)])


def _judge_own(judge: Judge, base: Judge | None, entry: str, changes: Changes, tally: Tally) -> None:
    target = judge.target
    earlier = base and Pairing(target.manifests, base.target.manifests, target.cluster.is_namespaced)
    for manifest in (each for each in target.manifests if each.entry == entry):
        answer = judge.answer(manifest)
        changes.note(manifest, answer.problems)
        if base and earlier and (answer.problems or answer.skipped):
            # What only lay in the repository was never deployed, and excuses nothing.
            olds = [old for old in earlier.candidates(manifest) if old.entry == entry]
            if len(olds) == 1:
                answer.problems = inherit_problems(manifest, answer, olds[0], base.answer(olds[0]))
        tally.add(target.name, manifest, answer)


def _kinds_deployed(entry: str, *scenes: Scene) -> set[GroupKind]:
    return {(each.group, each.kind) for scene in scenes for each in scene.home.deployed if each.manifest.entry == entry}


def _neighbours(head: Scene, base: Scene, question: Question) -> Iterator[tuple[Target, Target]]:
    """The targets, now and before, that are or may be the Application's cluster."""
    yield head.home, base.home
    for name in (cluster_of(question), None):
        if name != head.home.name and name in head.survey.targets and name in base.survey.targets:
            yield head.survey.targets[name], base.survey.targets[name]


def _judge_others(judge: Judge, kinds: set[GroupKind], entry: str, changes: Changes, tally: Tally) -> None:
    for manifest in judge.target.manifests:
        if manifest.entry != entry and (manifest.group, manifest.kind) in kinds:
            answer = judge.answer(manifest)
            answer.problems = [each for each in answer.problems if each.rule.startswith("upgrade.")]
            if answer.problems:
                changes.note(manifest, answer.problems)
                tally.add(judge.target.name, manifest, answer)


def _about_files(scene: Scene) -> Iterator[Finding]:
    return (finding for part in scene.parts for finding in part.findings)


def _weigh(findings: list[Finding], rules: Governing, repository: Input, earlier: Sequence[Exemption]) -> list[Finding]:
    """In a pull request the order of rollout is advice. Here it is about to happen, so no `rules` lower a loss."""

    def is_loss(finding: Finding) -> bool:
        return finding.rule == _ORDERING and bool(finding.consequence)

    fixed = {_ORDERING: "error"} if rules.rulebook.is_the_organisations(_ORDERING) else {}
    rulebook = replace(rules.rulebook, organisation_rules=fixed)
    strict = replace(rules, settings=replace(rules.settings, rules={}), rulebook=rulebook)
    losses = (replace(each, severity="error") for each in findings if is_loss(each))
    others = (each for each in findings if not is_loss(each))
    return weigh(losses, strict, repository, earlier) + weigh(others, rules, repository, earlier)


def _out_of_reach(parts: Sequence[Rendered]) -> str | None:
    """The first thing that Argo CD applies and that was left out."""
    for part in parts:
        for skip in part.skips:
            if skip.code != "not-applied":
                told = (each.message for each in part.findings if each.rule == "coverage.unresolved")
                return next(told, f"{skip.file or 'part of a source'} was left out: {skip.reason}.")
    return None
