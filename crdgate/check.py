"""The pipeline: files -> objects for each target -> admission -> baseline -> result.

The command line and the workers both call it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from crdgate.findings import CouldNotRun, Result
from crdgate.inputs import Input, Reader
from crdgate.judge import Judge
from crdgate.limits import DEFAULT_LIMITS, Limits
from crdgate.objects import Manifest
from crdgate.schemas.release import Release
from crdgate.survey import Revision, Survey, Target, take_survey
from crdgate.trees import Tree
from crdgate.verdict.baseline import inherit_findings, inherit_problems
from crdgate.verdict.pairing import Pairing
from crdgate.verdict.tally import Tally


@dataclass(frozen=True, kw_only=True)
class Request:
    tree: Tree | None = None  # a whole repository; short for one input
    inputs: Sequence[Input] = ()
    crds: Sequence[Input] = ()
    base: Tree | Revision | None = None  # its findings are inherited
    stored: Tree | Revision | None = None  # its objects and CRDs are what the cluster has; `base` by default
    live: Sequence[Input] = ()  # objects read from the cluster, in place of `stored`
    trust_base: bool = False  # settings and policies come from `base`, so that a commit cannot excuse itself
    release: Release = field(default_factory=Release)
    limits: Limits = DEFAULT_LIMITS


def run_check(request: Request) -> Result:
    reader = Reader(request.limits, remember=request.base is not None or request.stored is not None)

    def survey_of(source: Tree | Revision) -> Survey:
        revision = source if isinstance(source, Revision) else Revision([Input(source)], request.crds)
        return take_survey(revision, request.release, reader)

    head = survey_of(request.tree or Revision(request.inputs, request.crds))
    base = survey_of(request.base) if request.base else None
    stored = base if request.stored is None or request.stored is request.base else survey_of(request.stored)
    live = _live_objects(request.live, reader) if request.live else None

    tally = Tally()
    tally.findings += inherit_findings(head.findings, base.findings if base else ())
    for name, target in head.targets.items():
        stored_target = stored.targets.get(name) if stored else None
        base_target = base.targets.get(name) if base else None
        base_judge = base_target and Judge(base_target, None if stored is base else stored_target)
        _judge_target(target, Judge(target, stored_target, live), base_judge, tally)
    return tally.result(head.files, head.skips)


def _judge_target(target: Target, judge: Judge, base: Judge | None, tally: Tally) -> None:
    earlier = base and Pairing(target.manifests, base.target.manifests, target.cluster.is_namespaced)
    for manifest in target.manifests:
        answer = judge.answer(manifest)
        # The baseline is judged only where it can excuse something.
        if base and earlier and (answer.problems or answer.skipped) and len(olds := earlier.candidates(manifest)) == 1:
            answer.problems = inherit_problems(manifest, answer, olds[0], base.answer(olds[0]))
        tally.add(target.name, manifest, answer)


def _live_objects(sources: Sequence[Input], reader: Reader) -> list[Manifest]:
    manifests, faults, _ = reader.read_all(sources)
    for fault in faults:
        if fault.fails and fault.rule != "yaml.duplicate-key":
            raise CouldNotRun(
                f"cannot read the stored objects in {fault.file}, line {fault.line or 1}: {fault.message}"
            )
    return manifests
