"""`crdgate upgrade`: what would happen to the objects if the targets went from these CRDs to those."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from crdgate.admission.cluster import Answer, Cluster
from crdgate.check import Request, governing
from crdgate.config import CrdSource, parse_source
from crdgate.errors import CouldNotRun
from crdgate.findings import Finding, Result
from crdgate.inputs import from_paths
from crdgate.objects import Manifest
from crdgate.rulebook import TargetRules
from crdgate.schemas.catalog import Definition, GroupKind
from crdgate.schemas.release import Release
from crdgate.survey import Means, Survey, Target, take_survey
from crdgate.survey.targets import load_named
from crdgate.upgrade.changes import Changes
from crdgate.upgrade.replay import Replay
from crdgate.upgrade.sure_move import SureMove, moves_of
from crdgate.verdict.baseline import inherit_problems
from crdgate.verdict.doubt import allow_for_doubt
from crdgate.verdict.tally import Tally
from crdgate.weigh import weigh


@dataclass(frozen=True)
class Replayed:
    """One object's answer, before exemptions and severities have had their say."""

    target: str | None
    manifest: Manifest
    answer: Answer
    replay: Replay


@dataclass(frozen=True)
class WhatIf:
    result: Result
    moves: list[SureMove]
    objects: list[Replayed]
    survey: Survey
    compared: set[GroupKind]  # the new kinds that some target has a CRD for
    refusals: list[Finding]  # updates of a CRD that the API server would not take


def run_upgrade(request: Request, from_sources: Sequence[str], to_sources: Sequence[str]) -> WhatIf:
    """Without `from_sources`, each target starts from its current CRDs."""
    means = request.means()
    whatif = replay_upgrade(request, _load(from_sources, request, means), _load(to_sources, request, means))
    if not whatif.compared:
        raise CouldNotRun("no CRD of --to has an earlier version to compare with. Name the current CRDs with --from.")
    return whatif


def replay_upgrade(request: Request, before: Sequence[Definition], after: Sequence[Definition]) -> WhatIf:
    means, revision, tally = request.means(), request.revision(), Tally()
    rules = governing(request, tally)
    settings, rulebook = rules.settings, rules.rulebook
    tally.exemptions = settings.exemptions
    survey = take_survey(revision, settings, means)
    tally.findings += survey.findings
    coming = {(each.group, each.kind) for each in after}
    groups = {group for group, _ in coming}
    removed = {(each.group, each.kind) for each in before if each.group in groups} - coming

    moves: list[SureMove] = []
    objects: list[Replayed] = []
    compared: set[GroupKind] = set()
    changes, replays = Changes(), {}
    for target in survey.targets.values():
        old = Cluster(target.cluster.catalog.below(before), target.cluster.release)
        new = Cluster(old.catalog.below(after, without=removed), old.release)
        replay = Replay(old, new, removed.__contains__, TargetRules(rulebook, target))
        replays[target.name] = replay
        for manifest in target.manifests:
            if (manifest.group, manifest.kind) in coming | removed:
                answer = _answer(manifest, target, replay)
                changes.note(manifest, answer.problems)
                tally.add(target.name, manifest, answer)
                objects.append(Replayed(target.name, manifest, answer, replay))
                moves += [move for each in answer.problems if each.rollout for move in moves_of(manifest, each)]
        compared |= {kind for kind in coming if _is_known(old, kind)}
    unmet = [each for name, replay in replays.items() for each in changes.findings(replay, name)]
    tally.findings += unmet
    for definition in after:
        if (definition.group, definition.kind) in compared:
            tally.add(None, definition.manifest, _compared(definition))
    # Exemptions from other rules find nothing to match here, and that is no news.
    weighed = weigh(tally.findings, rules, revision.inputs[0])
    tally.findings = [each for each in weighed if each.rule != "settings.exemption-unused"]
    refusals = [each for each in unmet if each.rule == "crd.invalid"]
    return WhatIf(tally.result(survey.files, survey.skips), moves, objects, survey, compared, refusals)


def _load(texts: Sequence[str], request: Request, means: Means) -> list[Definition]:
    definitions = []
    for text in texts:
        source, repository = parse_source(text), request.revision().inputs[0]
        label = source.label
        if source.path is not None and not source.git:  # from the working directory, and anywhere on disk
            (repository,) = from_paths([source.path], request.limits)
            source = CrdSource(path=repository.paths[0])
        try:
            loaded = load_named(source, means.context(repository, request.release or Release()), means)
        except CouldNotRun as error:
            raise CouldNotRun(f"{label}: {error.__cause__ or error}") from error
        # The user asks about these very CRDs, pinned or not.
        definitions += [Definition(each.manifest, label) for each in loaded]
    return definitions


def _is_known(cluster: Cluster, kind: GroupKind) -> bool:
    definitions = cluster.catalog.definitions(*kind)
    return len(definitions) == 1 and definitions[0].exact and definitions[0].crd is not None


def _answer(manifest: Manifest, target: Target, replay: Replay) -> Answer:
    if not _is_known(replay.old, (manifest.group, manifest.kind)):
        return Answer(skipped="its current CRD is not known; name it with --from")
    answer, earlier = replay.new.admit(manifest), replay.old.admit(manifest)
    answer.source, answer.skipped = answer.source or earlier.source, ""
    # The operator writes the status of an object that was read from a cluster, and will write it anew.
    problems = replay.explain(manifest, manifest, answer.problems)
    answer.problems = [each for each in problems if each.path[:1] != ("status",)]
    answer.problems = inherit_problems(manifest, answer, manifest, earlier)
    answer.problems = allow_for_doubt(manifest, answer, target.entries.get(manifest.entry))
    return answer


def _compared(definition: Definition) -> Answer:
    if definition.crd is None:
        raise CouldNotRun(f"the CRD of {definition.kind} in {definition.source} cannot be used: {definition.loaded}")
    return Answer(source="its earlier version")
