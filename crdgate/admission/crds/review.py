"""Reviews a CRD that is applied: what the server refuses, which parts it ignores, and versions that lose data."""

import dataclasses
from collections.abc import Iterator
from itertools import permutations
from typing import Any

from crdgate.admission.crds import check_crd
from crdgate.admission.crds.nodes import RULE
from crdgate.admission.outcome import Outcome, unusable_crd_refusals
from crdgate.admission.prune import RESOURCE_FIELDS
from crdgate.core.findings import Problem
from crdgate.core.kube_version import KubeVersion
from crdgate.core.words import listing
from crdgate.schemas.catalog import Definition
from crdgate.schemas.crd import Crd, CrdVersion, UnusableCrd
from crdgate.schemas.legacy import PER_VERSION_SINCE, Ignored, as_served, ignored_parts
from crdgate.schemas.model import Schema
from crdgate.schemas.normalize import normalized_schema
from crdgate.source.objects import Manifest

_GATED_SINCE = 13
# The other keywords change nothing on a server too old for them, or are refused as crd.invalid.
_EFFECTS = {
    "nullable": "it refuses the nulls that the schema allows",
    "x-kubernetes-embedded-resource": "it stores embedded objects that lack a kind or have bad metadata",
    "x-kubernetes-int-or-string": "it stores a value of any type there",
    "x-kubernetes-list-type": "it stores lists with repeats",
    "preserveUnknownFields": "it stores the fields that the schema does not declare",
}

_MAX_FIELDS = 8


def review_crd(
    manifest: Manifest, old: dict[str, Any] | None, outcome: Outcome, kube_version: KubeVersion
) -> list[Problem]:
    """Adds the CRD's refusals to `outcome`, which holds the decoder's, and returns the other problems."""
    crd = Definition(manifest).loaded
    if isinstance(crd, UnusableCrd):
        refusals = unusable_crd_refusals(crd)
    else:
        refusals = check_crd(crd, kube_version, (old and Definition(Manifest(old, manifest.origin)).crd) or None)
    named = {refusal.path for refusal in refusals}
    for refusal in outcome.refusals:
        if refusal.path not in named:
            rule = refusal.rule if refusal.path[:1] == ("metadata",) else RULE
            refusals.append(dataclasses.replace(refusal, rule=rule))
    outcome.refusals = refusals
    if isinstance(crd, UnusableCrd) or outcome.refused:
        return []
    if problems := list(_check_ignored(crd, kube_version)):
        explained = {part.path for part in ignored_parts(crd, kube_version)}
        outcome.dropped = [dropped for dropped in outcome.dropped if dropped.path not in explained]
    return [*problems, *_check_unconverted(crd, kube_version)]


def _check_ignored(crd: Crd, kube_version: KubeVersion) -> Iterator[Problem]:
    """Yields one problem for each keyword that this Kubernetes version drops, at its first use."""
    uses: dict[str, list[Ignored]] = {}
    for part in ignored_parts(crd, kube_version):
        if _has_effect(part, crd):
            uses.setdefault(str(part.path[-1]), []).append(part)
    for keyword, parts in uses.items():
        if keyword == "schema":
            yield _per_version_schemas_ignored(crd, kube_version, parts)
            continue
        first = min(parts, key=lambda part: (len(part.path), str(part.path)))
        often = f", which this CRD uses {len(parts)} times" if len(parts) > 1 else ""
        message = f"Kubernetes {kube_version} silently drops {keyword}{often}, so {_EFFECTS[keyword]}."
        advice = f"Upgrade the cluster to 1.{first.since} or later, or remove {keyword} and do not rely on it."
        yield Problem("crd.schema-ignored", first.path, message, advice)


def _has_effect(part: Ignored, crd: Crd) -> bool:
    keyword = part.path[-1]
    if keyword == "schema":
        return type(part.value) is dict and bool(part.value.get("openAPIV3Schema"))
    if keyword == "preserveUnknownFields":
        return part.value is False
    if keyword == "x-kubernetes-int-or-string":
        node: Any = crd.raw
        for step in part.path[:-1]:
            node = node[step]
        return bool(part.value) and not (node.get("anyOf") or node.get("allOf"))  # the older way to write int-or-string
    return keyword in _EFFECTS and part.value not in (False, "atomic")


def _per_version_schemas_ignored(crd: Crd, kube_version: KubeVersion, parts: list[Ignored]) -> Problem:
    versions = crd.raw["spec"]["versions"]
    names = listing((versions[part.path[2]]["name"] for part in parts), "and")
    if kube_version.minor < _GATED_SINCE:
        cause = (
            f"Kubernetes {kube_version} does not know schemas for each version, and would drop the schema of {names}"
        )
    else:
        cause = (
            f"Kubernetes {kube_version} would silently drop the schema of {names}, "
            "unless the feature gate CustomResourceWebhookConversion is on"
        )
    if any(version.schema_path for version in as_served(crd, kube_version).versions.values()):
        effect = f"Only spec.validation would be enforced, and from 1.{PER_VERSION_SINCE} a CRD with both is refused."
    else:
        effect = f"No {crd.kind} would be validated: the API server would store any value, for the operator to trip on."
    advice = (
        "Give one schema for all versions in spec.validation, and remove those of the versions. "
        f"Schemas for each version work from Kubernetes 1.{PER_VERSION_SINCE}, but never beside spec.validation."
    )
    return Problem("crd.schema-ignored", parts[0].path, f"{cause}. {effect}", advice)


def _check_unconverted(crd: Crd, kube_version: KubeVersion) -> Iterator[Problem]:
    """Yields a problem if the versions' schemas differ and no webhook converts between them.

    The schemas count even where the server ignores them, because the operator does not.
    """
    served = as_served(crd, kube_version)
    if served.converts_by_webhook or len(crd.versions) < 2:
        return
    versions = [version for version in crd.versions.values() if version.served]
    # Every write passes through the storage version, served or not.
    unserved_storage = [version for version in crd.versions.values() if version.storage and not version.served]
    pairs = list(permutations(versions, 2))
    if served.prunes:
        pairs += [(version, storage) for storage in unserved_storage for version in versions]
    missing: dict[str, dict[str, None]] = {}
    for source, target in pairs:
        if fields := list(_missing_fields(source.schema, target.schema, "", is_resource=True)):
            missing.setdefault(target.name, {}).update(dict.fromkeys(fields))
    forms = [normalized_schema(version.raw_schema) for version in versions]
    if not missing and all(form == forms[0] for form in forms):
        return
    named = versions + [version for version in unserved_storage if version.name in missing]
    message = (
        f"The schemas of {crd.kind} {listing((version.name for version in named), 'and')} differ, "
        f"and nothing converts between them: the API server only changes apiVersion. {_effect(missing, served)}"
    )
    advice = "Add a conversion webhook, make the schemas the same, or serve one version only."
    if crd.converts_by_webhook:
        advice = (
            f"Kubernetes {kube_version} drops this CRD's conversion webhook. Upgrade to 1.15, or serve one version."
        )
    yield Problem("crd.versions-differ", _problem_path(crd, named), message, advice, "warning")


def _effect(missing: dict[str, dict[str, None]], crd: Crd) -> str:
    if not missing:
        return "An object written in one version may be invalid, or get other defaults, in another."
    sentences = []
    for name in sorted(missing, key=lambda name: not crd.versions[name].storage):
        # The spec comes before the status, and a whole section before a detail.
        ranked = sorted(missing[name], key=lambda field: (field.startswith("status"), field.count("."), field))
        fields = listing(ranked, "and", _MAX_FIELDS)
        if not crd.prunes:
            sentences.append(f"A client of {name} does not know {fields}, and may lose that when it writes.")
        elif crd.versions[name].storage:
            sentences.append(f"Objects are stored as {name}, so every write loses {fields}.")
        else:
            sentences.append(f"Reading or updating an object as {name} loses {fields}.")
    return " ".join(sentences)


def _missing_fields(
    source: Schema, target: Schema, path: str, *, is_resource: bool, kept: bool = False
) -> Iterator[str]:
    """Yields the topmost fields of `source` that `target` does not declare or preserve."""
    kept = kept or target.preserves_unknown
    if source.type and target.type and source.type != target.type:
        return
    for name, field in source.fields():
        if is_resource and name in RESOURCE_FIELDS:
            continue
        inner = f"{path}.{name}" if path else name
        if other := target.child(name):
            yield from _missing_fields(field, other, inner, is_resource=other.embedded)
        elif not kept and not target.is_map:
            yield inner
    if source.items and target.items:
        yield from _missing_fields(
            source.items, target.items, f"{path}[*]", is_resource=target.items.embedded, kept=kept
        )
    if source.additional and target.additional:
        yield from _missing_fields(
            source.additional, target.additional, f"{path}.*", is_resource=target.additional.embedded
        )
    elif (source.is_map or source.preserves_unknown) and target.type == "object" and not (kept or target.is_map):
        yield f"{path}.*" if path else "undeclared fields"


def _problem_path(crd: Crd, named: list[CrdVersion]) -> tuple[str | int, ...]:
    """Points at a version's name, so that the finding keeps its identity when the schemas are edited."""
    odd = next((version for version in named if not version.storage), named[0])
    return "spec", "versions", list(crd.versions).index(odd.name), "name"
