"""The pipeline: files -> objects -> catalog -> admission -> result. The command line and the workers both call it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from crdgate.admission.cluster import Cluster, crd_problems, is_crd
from crdgate.findings import CouldNotRun, Finding, Result, SchemaUse, Skip
from crdgate.inputs import Input
from crdgate.limits import DEFAULT_LIMITS, Limits
from crdgate.objects import Manifest
from crdgate.schemas.catalog import Catalog, Definition
from crdgate.schemas.crd import CRD_KIND, UnusableCrd, load_crd
from crdgate.schemas.release import Release
from crdgate.trees import Tree

_ONCE_A_KIND = ("coverage.no-schema", "coverage.ambiguous")


@dataclass(frozen=True, kw_only=True)
class Request:
    tree: Tree | None = None  # a whole repository; short for one input
    inputs: Sequence[Input] = ()
    crds: Sequence[Input] = ()
    release: Release = field(default_factory=Release)
    limits: Limits = DEFAULT_LIMITS


def run_check(request: Request) -> Result:
    inputs = [Input(request.tree), *request.inputs] if request.tree else request.inputs
    manifests, findings, files = _read(inputs, request.limits)
    given = _given_crds(request, findings)
    cluster = Cluster(Catalog([_definitions(given), _definitions(manifests)]), request.release)

    used: Counter[tuple[str, str, str]] = Counter()
    skipped: Counter[tuple[str, str, str]] = Counter()
    for manifest in manifests:
        answer = cluster.admit(manifest)
        key = (manifest.api_version, manifest.kind, answer.source or answer.skipped)
        told = key in skipped
        (used if answer.source else skipped)[key] += 1
        findings += [manifest.finding(each) for each in answer.problems if not (told and each.rule in _ONCE_A_KIND)]
    if not used and not any(finding.fails for finding in findings):
        findings.append(_nothing_checked(len(manifests)))

    skips = [Skip(api_version=v, kind=k, reason=why, count=n) for (v, k, why), n in sorted(skipped.items())]
    for source in inputs:
        reason = "a submodule, whose files are not in this commit"
        skips += [Skip(reason=reason, count=0, file=source.shown(path)) for path in source.tree.submodules()]
    return Result(
        findings=tuple(sorted(set(findings), key=Finding.sort_key)),
        files=files,
        checked=used.total(),
        skipped=tuple(skips),
        schemas=tuple(SchemaUse(api_version=v, kind=k, source=s, count=n) for (v, k, s), n in sorted(used.items())),
    )


def _read(inputs: Iterable[Input], limits: Limits) -> tuple[list[Manifest], list[Finding], int]:
    manifests: list[Manifest] = []
    findings: list[Finding] = []
    files = 0
    for source in inputs:
        for path in source.files():
            objects, faults = source.read(path, limits)
            manifests += objects
            findings += faults
            files += bool(objects or faults)
    return manifests, findings, files


def _given_crds(request: Request, findings: list[Finding]) -> list[Manifest]:
    manifests, faults, _ = _read(request.crds, request.limits)
    findings += [fault for fault in faults if fault.rule != "yaml.duplicate-key" and fault.kind in (None, CRD_KIND)]
    crds = list(filter(is_crd, manifests))
    if request.crds and not crds and not faults:
        raise CouldNotRun("--crds names no file that holds a CustomResourceDefinition.")
    findings += [crd.finding(problem) for crd in crds for problem in crd_problems(crd)]
    return crds


def _definitions(manifests: Iterable[Manifest]) -> Iterable[Definition]:
    for manifest in filter(is_crd, manifests):
        try:
            crd = load_crd(manifest.value)
            yield Definition(crd.group, crd.kind, crd, manifest.origin.file)
        except UnusableCrd as error:
            yield Definition(error.group, error.kind, None, manifest.origin.file)


def _nothing_checked(objects: int) -> Finding:
    if objects:
        message, advice = "No object could be checked.", "Give their CRDs with --crds."
    else:
        message, advice = "No Kubernetes object was found, so nothing was checked.", "Check the paths that were given."
    return Finding(rule="coverage.nothing-checked", message=message, help=advice)
