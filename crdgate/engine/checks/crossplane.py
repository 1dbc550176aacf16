"""Whether Crossplane can make CRDs of a CompositeResourceDefinition, and whether the API server takes them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from crdgate.admission.api_server import Admission
from crdgate.admission.outcome import Outcome, Refusal, unusable_crd_refusals
from crdgate.admission.problems import describe
from crdgate.core.fields import dig, items, mapping, text
from crdgate.core.findings import FieldPath, Problem
from crdgate.core.kube_version import KubeVersion
from crdgate.core.words import listing
from crdgate.engine.checks.base import Check
from crdgate.engine.diff import Change, ClusterDiff
from crdgate.schemas.catalog import Definition, definitions_in
from crdgate.schemas.crd import UnusableCrd
from crdgate.schemas.crossplane import LEGACY_SCOPE, generate_crds, is_xrd, scope_of
from crdgate.schemas.model import Schema
from crdgate.source.objects import Manifest


def _run(change: Change, diff: ClusterDiff, admission: Admission) -> list[Problem]:
    xrd, kube_version = change.manifest, diff.desired.server.kube_version
    if not is_xrd(xrd) or admission.refused:
        return []
    old = Manifest(admission.old, xrd.origin) if admission.old else None
    if old and _refusals(old, None, kube_version):
        old = None  # it never became a CRD, so its fix is a creation
    return list(describe(Outcome({}, refusals=_refusals(xrd, old, kube_version)), "XRD or its CRD", Schema({})))


def _refusals(xrd: Manifest, old: Manifest | None, kube_version: KubeVersion) -> list[Refusal]:
    """One for each field, though the composite resource and the claim share most."""
    from crdgate.admission.crds import check_crd

    refusals: dict[FieldPath, Refusal] = {refusal.path: refusal for refusal in _check_xrd(xrd)}
    olds = {definition.manifest.name: definition.crd for definition in definitions_in([old] if old else [])}
    for generated in generate_crds(xrd):
        crd = Definition(generated).loaded
        if isinstance(crd, UnusableCrd):
            found = unusable_crd_refusals(crd)
        else:
            found = check_crd(crd, kube_version, olds.get(generated.name))
        for refusal in found:
            path = generated.path_in_xrd(refusal.path)
            refusals.setdefault(path, replace(refusal, path=path))
    return list(refusals.values())


def _check_xrd(xrd: Manifest) -> Iterator[Refusal]:
    """The rules that an XRD has beyond those of a CRD."""
    from crdgate.admission.crds.nodes import invalid

    spec, scope = mapping(xrd.value, "spec"), scope_of(xrd)
    scopes = ("Namespaced", "Cluster", *([LEGACY_SCOPE] if xrd.version == "v1" else []))
    if scope not in scopes:
        yield invalid(("spec", "scope"), f"must be {listing(scopes)}", "Choose one of those.")
    elif scope != LEGACY_SCOPE:
        for field in ("claimNames", "connectionSecretKeys"):
            if spec.get(field) is not None:
                yield invalid(("spec", field), f"needs a v1 XRD with the scope {LEGACY_SCOPE}", "Remove it.")
    for field in ("kind", "plural", "singular", "listKind"):
        if (name := text(spec, "claimNames", field)) and name == text(spec, "names", field):
            yield invalid(("spec", "claimNames", field), "must differ from the composite resource's", "Rename it.")
    versions = items(spec, "versions")
    if not versions or not all(type(version) is dict for version in versions):
        return
    flags = [
        ("spec", "versions", index, flag) for index in range(len(versions)) for flag in ("served", "referenceable")
    ]
    for path in flags:
        if dig(xrd.value, *path) is None:
            yield invalid(path, "is required", "Set it to true or false.")
    if (count := sum(bool(version.get("referenceable")) for version in versions)) != 1:
        complaint = f"must have exactly one version with `referenceable: true`, not {count}"
        yield invalid(("spec", "versions"), complaint, "Mark the one version that Compositions refer to.")


CHECK = Check("crossplane", _run)
