"""A stand-in for one cluster's API server: finds an object's schema, then admits it."""

from __future__ import annotations

from dataclasses import dataclass, field

from crdgate.admission.custom import admit_custom
from crdgate.admission.problems import describe
from crdgate.admission.suggest import nearest
from crdgate.admission.words import listing
from crdgate.findings import Problem
from crdgate.objects import Manifest
from crdgate.schemas.catalog import Catalog, Definition
from crdgate.schemas.crd import CRD_GROUP, CRD_KIND, Crd, UnusableCrd, load_crd
from crdgate.schemas.release import Release

_BUILTIN_GROUPS = frozenset(("", "apps", "autoscaling", "batch", "extensions", "policy")) | {
    f"{name}.k8s.io"
    for name in (
        "admissionregistration apiextensions apiregistration authentication authorization certificates coordination "
        "discovery events flowcontrol.apiserver networking node rbac.authorization resource scheduling storage"
    ).split()
}


@dataclass(slots=True)
class Answer:
    """What the cluster says to one object. It was checked if `source` is set; otherwise `skipped` says why not."""

    problems: list[Problem] = field(default_factory=list)
    source: str = ""
    skipped: str = ""


class Cluster:
    def __init__(self, catalog: Catalog, release: Release) -> None:
        self.catalog, self.release = catalog, release

    def admit(self, manifest: Manifest) -> Answer:
        if is_crd(manifest):
            return Answer(crd_problems(manifest), source=f"Kubernetes {self.release}")
        definitions = self.catalog.definitions(manifest.group, manifest.kind)
        if not definitions:
            return self._without_crd(manifest)
        if len(definitions) > 1:
            return _ambiguous(manifest, definitions)
        if definitions[0].crd is None:
            return Answer(skipped="its CRD is invalid")
        return Answer(self._admit_custom(manifest, definitions[0].crd), source=definitions[0].source)

    def _admit_custom(self, manifest: Manifest, crd: Crd) -> list[Problem]:
        version = crd.versions.get(manifest.version)
        if version is None or not version.served:
            return [_unserved(manifest, crd)]
        outcome = admit_custom(manifest.value, crd, version, self.release)
        problems = list(describe(outcome, manifest.kind, version.schema))
        if version.deprecated:
            problems.append(_deprecated(manifest, crd))
        return problems

    def _without_crd(self, manifest: Manifest) -> Answer:
        if manifest.group in _BUILTIN_GROUPS:
            return Answer(skipped="built-in kinds are not checked")
        if kinds := self.catalog.kinds_in(manifest.group):
            near = nearest(manifest.kind, kinds)
            message = f"{manifest.group} has no kind {manifest.kind}. The API server would refuse this object."
            advice = f"Did you mean {near}?" if near else f"Its kinds are {listing(kinds, 'and')}. If not, add its CRD."
            return Answer([Problem("admission.unknown-kind", ("kind",), message, advice)], source="the known kinds")
        message = f"No CRD is known for {manifest.kind} in {manifest.group}, so objects of this kind are not checked."
        advice = "Give its CRD with --crds."
        if near := nearest(manifest.group, self.catalog.groups_with(manifest.kind)):
            advice = f"Did you mean the group {near}? If not, give its CRD with --crds."
        return Answer([Problem("coverage.no-schema", ("kind",), message, advice, "warning")], skipped="no CRD is known")


def is_crd(manifest: Manifest) -> bool:
    return manifest.kind == CRD_KIND and manifest.group == CRD_GROUP


def crd_problems(manifest: Manifest) -> list[Problem]:
    try:
        load_crd(manifest.value)
    except UnusableCrd as error:
        advice = "Mend the CRD. Until then, objects of its kind are not checked."
        return [
            Problem("crd.invalid", path, f"{path[-1]} {complaint}. The API server would refuse this CRD.", advice)
            for path, complaint in error.faults
        ]
    return []


def _ambiguous(manifest: Manifest, definitions: list[Definition]) -> Answer:
    sources = listing((definition.source for definition in definitions), "and")
    message = f"{sources} define {manifest.kind} differently, so objects of this kind are not checked."
    problem = Problem("coverage.ambiguous", ("kind",), message, "Name the right one with --crds.", "warning")
    return Answer([problem], skipped="its CRDs differ")


def _unserved(manifest: Manifest, crd: Crd) -> Problem:
    message = f"{crd.kind} is not served as {manifest.api_version}. The API server would refuse this object."
    served = listing(f"{crd.group}/{name}" for name in crd.served)
    advice = f"Use {served}, and check that the fields still fit." if served else "Its CRD serves no version at all."
    return Problem("admission.version-unserved", ("apiVersion",), message, advice)


def _deprecated(manifest: Manifest, crd: Crd) -> Problem:
    warning = crd.versions[manifest.version].deprecation_warning
    message = f"{manifest.api_version} {crd.kind} is deprecated, and a later CRD may stop serving it."
    current = listing(f"{crd.group}/{name}" for name in crd.served if not crd.versions[name].deprecated)
    advice = warning or (f"Move to {current}." if current else "See the operator's release notes for its successor.")
    return Problem("admission.version-deprecated", ("apiVersion",), message, advice, "warning")
