"""A stand-in for one cluster's API server: finds an object's schema, then admits it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from crdgate.admission.custom import admit_custom, read_custom
from crdgate.admission.messages import listing, nearest
from crdgate.admission.outcome import Outcome
from crdgate.admission.problems import describe, describe_unenforced, without_secret_keys
from crdgate.core.findings import Problem
from crdgate.core.kube_version import NEWEST_BUNDLED_MINOR, KubeVersion
from crdgate.schemas.catalog import Catalog, Definition, is_crd
from crdgate.schemas.crd import Crd
from crdgate.schemas.legacy import as_served
from crdgate.schemas.model import Schema
from crdgate.source.objects import Manifest

if TYPE_CHECKING:
    from crdgate.schemas.builtin import Builtins


ADD_CRD = "Add its CRD to the repository, or name a source for it: `crdgate init` shows the ways."


@dataclass(slots=True)
class Admission:
    """What the cluster says to one object. It was checked if `source` is set; otherwise `skipped` says why not."""

    problems: list[Problem] = field(default_factory=list)
    source: str = ""
    skipped: str = ""
    schema: Schema | None = None
    note: str = ""  # for the report as a whole
    unpinned: bool = False  # the schema may not be the cluster's
    stored: dict[str, Any] | None = None  # a custom resource, pruned and defaulted
    old: dict[str, Any] | None = None  # the stored object that it updates

    @property
    def refused(self) -> bool:
        return any(map(is_refusal, self.problems))


def is_refusal(problem: Problem) -> bool:
    """An unknown field is an error too, but the server only drops it."""
    return problem.severity == "error" and problem.rule != "admission.unknown-field"


class Installation(Protocol):
    """What is known of a real cluster."""

    @property
    def kube_version(self) -> KubeVersion: ...

    @property
    def builtins(self) -> Builtins: ...


class ApiServer:
    def __init__(self, catalog: Catalog, kube_version: KubeVersion, installation: Installation | None = None) -> None:
        self.catalog, self.kube_version = catalog, kube_version
        self._installation = installation if installation and installation.kube_version == kube_version else None

    @cached_property
    def builtins(self) -> Builtins:
        from crdgate.schemas.builtin import builtins_for

        return self._installation.builtins if self._installation else builtins_for(self.kube_version)

    def admit(self, manifest: Manifest, old: dict[str, Any] | None = None) -> Admission:
        """Validates a creation, or an update of the stored object `old`."""
        answer = self._admit(manifest, old)
        answer.old = old
        return answer

    def _admit(self, manifest: Manifest, old: dict[str, Any] | None) -> Admission:
        definitions = self.catalog.definitions(manifest.group, manifest.kind)
        if not definitions:
            return self._admit_builtin(manifest, old) or self._without_crd(manifest)
        if len(definitions) > 1:
            return _ambiguous(manifest, definitions)
        if definitions[0].crd is None:
            return Admission(skipped="its CRD is invalid")
        if not definitions[0].pinned and manifest.version not in definitions[0].crd.versions:
            return self._without_crd(manifest)
        answer = self._admit_custom(manifest, definitions[0].crd, old)
        answer.source, answer.unpinned = definitions[0].source, not definitions[0].pinned
        return answer

    def store(self, manifest: Manifest) -> dict[str, Any]:
        """The object that applying a manifest leaves in this cluster."""
        crd = self.catalog.crd(manifest.group, manifest.kind)
        crd = crd and as_served(crd, self.kube_version)
        version = crd.versions.get(manifest.version) if crd else None
        if crd is None or version is None:
            return manifest.value
        stored = read_custom(manifest.value, crd, version).stored
        if version.has_status:
            stored.pop("status", None)
        return stored

    def is_namespaced(self, manifest: Manifest) -> bool:
        """True, too, when the kind is not known."""
        if crd := self.catalog.crd(manifest.group, manifest.kind):
            return crd.namespaced
        builtin = self.builtins.find(manifest.group, manifest.version, manifest.kind)
        return builtin is None or builtin.namespaced

    def _admit_custom(self, manifest: Manifest, written: Crd, old: dict[str, Any] | None) -> Admission:
        crd = as_served(written, self.kube_version)
        version = crd.versions.get(manifest.version)
        if version is None or not version.served:
            return Admission([_unserved(manifest, crd)])
        meant = written.versions[version.name]
        answer = Admission(schema=meant.schema)
        if old is not None and old["apiVersion"] != manifest.api_version:
            if crd.converts_by_webhook:
                answer.problems.append(_converted_by_webhook(old["apiVersion"]))
            old = None if crd.converts_by_webhook else {**old, "apiVersion": manifest.api_version}
        outcome = admit_custom(manifest.value, crd, version, self.kube_version, old)
        answer.stored = outcome.stored
        if outcome.refusals or outcome.dropped:
            answer.problems += describe(outcome, manifest.kind, version.schema)
        if crd is not written:
            intended = admit_custom(manifest.value, written, meant, self.kube_version, old)
            answer.problems += describe_unenforced(intended, outcome, manifest.kind, meant.schema, self.kube_version)
        if version.deprecated:
            answer.problems.append(_deprecated(manifest, crd))
        if not self.kube_version.runs_cel and meant.has_rules:
            answer.note = f"Kubernetes {self.kube_version} ignores the validation rules of CRDs, so they were not run."
        return answer

    def _admit_builtin(self, manifest: Manifest, old: dict[str, Any] | None) -> Admission | None:
        from crdgate.admission.builtin import admit_builtin

        admitted = admit_builtin(manifest, old, self.builtins, self.kube_version)
        if admitted is None:
            return None
        problems, outcome, kind = admitted
        answer = Admission(problems, self.builtins.source, note=self.builtins.stand_in or "")
        answer.schema = kind.schema if kind else None
        refused = any(problem.severity == "error" for problem in problems)
        if is_crd(manifest) and not refused:
            from crdgate.admission.crds.review import review_crd

            outcome = outcome or Outcome(manifest.value)
            problems += review_crd(manifest, old, outcome, self.kube_version)
        if outcome is not None:
            problems += describe(outcome, manifest.kind, answer.schema or Schema({}))
        elif not refused:
            answer.source, answer.skipped = "", "no schema is bundled for this version of the kind"
        if manifest.kind == "Secret":
            answer.problems = problems = list(map(without_secret_keys, problems))
        if self.kube_version.minor > NEWEST_BUNDLED_MINOR and self.builtins.stand_in:
            answer.problems = [
                _maybe_newer(each) if each.rule == "admission.unknown-field" else each for each in problems
            ]
        return answer

    def _without_crd(self, manifest: Manifest) -> Admission:
        if "." not in manifest.group and "${" not in manifest.group:
            message = f"No server has the group {manifest.group}: a CRD's group has a dot. It would refuse this object."
            homes = [*self.builtins.groups_with(manifest.kind), *self.catalog.groups_with(manifest.kind)]
            advice = f"{manifest.kind} is in {listing(each or 'v1' for each in homes)}." if homes else "Correct it."
            return Admission([Problem("admission.unknown-kind", ("apiVersion",), message, advice)], "the known kinds")
        kinds = [] if manifest.group in self.builtins.aggregated else self.catalog.kinds_in(manifest.group)
        if kinds and manifest.kind not in kinds:
            near = nearest(manifest.kind, kinds)
            message = f"{manifest.group} has no kind {manifest.kind}. The API server would refuse this object."
            advice = f"Did you mean {near}?" if near else f"Its kinds are {listing(kinds, 'and')}. If not, add its CRD."
            return Admission([Problem("admission.unknown-kind", ("kind",), message, advice)], source="the known kinds")
        message = f"No CRD is known for {manifest.kind} in {manifest.group}, so objects of this kind are not checked."
        advice = ADD_CRD
        if near := nearest(manifest.group, self.catalog.groups_with(manifest.kind)):
            advice = f"Did you mean the group {near}? If not: {ADD_CRD}"
        return Admission(
            [Problem("coverage.no-schema", ("kind",), message, advice, "warning", once=True)], skipped="no CRD is known"
        )


def _maybe_newer(problem: Problem) -> Problem:
    return problem.uncertain(f"It may be newer than Kubernetes 1.{NEWEST_BUNDLED_MINOR}, whose schemas stood in.")


def _converted_by_webhook(stored_as: str) -> Problem:
    message = f"This object is stored as {stored_as}, and a webhook converts it, so it was judged as a new object."
    advice = "Rules that compare it with its old value were not run. Change the version in a commit of its own."
    return Problem("coverage.unresolved", ("apiVersion",), message, advice, "warning")


def _ambiguous(manifest: Manifest, definitions: list[Definition]) -> Admission:
    sources = listing((definition.source for definition in definitions), "and")
    message = f"{sources} define {manifest.kind} differently, so objects of this kind are not checked."
    problem = Problem(
        "coverage.ambiguous",
        ("kind",),
        message,
        "Name the right one for each target in .crdgate.yaml, or with --crds.",
        "warning",
        once=True,
    )
    return Admission([problem], skipped="its CRDs differ")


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
