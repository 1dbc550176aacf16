"""What one revision of a repository sends to each of its clusters."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from crdgate.admission.cluster import Cluster, unusable
from crdgate.admission.outcome import Outcome
from crdgate.admission.problems import describe
from crdgate.findings import CouldNotRun, Finding, Skip
from crdgate.inputs import Input, Reader
from crdgate.objects import Manifest
from crdgate.schemas.catalog import Catalog, Definition, is_crd
from crdgate.schemas.crd import CRD_KIND, UnusableCrd
from crdgate.schemas.model import Schema
from crdgate.schemas.release import Release


@dataclass(frozen=True)
class Revision:
    inputs: Sequence[Input]
    crds: Sequence[Input] = ()


@dataclass(frozen=True)
class Target:
    name: str | None
    cluster: Cluster
    manifests: list[Manifest]


@dataclass
class Survey:
    targets: dict[str | None, Target] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)  # about files, not objects
    skips: list[Skip] = field(default_factory=list)
    files: int = 0


def take_survey(revision: Revision, release: Release, reader: Reader) -> Survey:
    survey = Survey()
    manifests, survey.findings, survey.files = reader.read_all(revision.inputs)
    given = _given_crds(revision.crds, reader, survey.findings)
    catalog = Catalog([given, map(Definition, filter(is_crd, manifests))])
    survey.targets[None] = Target(None, Cluster(catalog, release), manifests)
    survey.findings += _unusable_crds(given, manifests)
    for source in revision.inputs:
        reason = "a submodule, whose files are not in this commit"
        survey.skips += [Skip(reason=reason, count=0, file=source.shown(path)) for path in source.tree.submodules()]
    return survey


def _given_crds(sources: Sequence[Input], reader: Reader, findings: list[Finding]) -> list[Definition]:
    manifests, faults, _ = reader.read_all(sources)
    findings += [fault for fault in faults if fault.rule != "yaml.duplicate-key" and fault.kind in (None, CRD_KIND)]
    definitions = [Definition(manifest) for manifest in manifests if is_crd(manifest)]
    if sources and not definitions and not faults:
        raise CouldNotRun("--crds names no file that holds a CustomResourceDefinition.")
    return definitions


def _unusable_crds(definitions: list[Definition], manifests: list[Manifest]) -> Iterable[Finding]:
    """A given CRD is not among the objects to check, so its faults matter only when an object needs it."""
    needed = {(manifest.group, manifest.kind) for manifest in manifests}
    checked_anyway = {manifest.origin.file for manifest in manifests if is_crd(manifest)}
    for each in definitions:
        if (
            (each.group, each.kind) in needed
            and each.source not in checked_anyway
            and isinstance(each.loaded, UnusableCrd)
        ):
            problems = describe(Outcome({}, refusals=unusable(each.loaded)), CRD_KIND, Schema({}))
            yield from map(each.manifest.finding, problems)
