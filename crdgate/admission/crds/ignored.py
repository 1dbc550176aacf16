"""`crd.schema-ignored`: parts of a v1beta1 CRD that should guard its objects, and that the server drops."""

from collections.abc import Iterator
from typing import Any

from crdgate.admission.words import listing
from crdgate.core.findings import Problem
from crdgate.core.kube_version import Release
from crdgate.schemas.crd import Crd
from crdgate.schemas.legacy import PER_VERSION_SINCE, Ignored, as_served, ignored_parts

RULE = "crd.schema-ignored"
_GATED_SINCE = 13
# The other keywords change nothing on a server too old for them, or are refused as crd.invalid.
_EFFECTS = {
    "nullable": "it refuses the nulls that the schema allows",
    "x-kubernetes-embedded-resource": "it stores embedded objects that lack a kind or have bad metadata",
    "x-kubernetes-int-or-string": "it stores a value of any type there",
    "x-kubernetes-list-type": "it stores lists with repeats",
    "preserveUnknownFields": "it stores the fields that the schema does not declare",
}


def check_ignored(crd: Crd, release: Release) -> Iterator[Problem]:
    """One problem for each keyword, at its first use."""
    uses: dict[str, list[Ignored]] = {}
    for part in ignored_parts(crd, release):
        if _matters(part, crd):
            uses.setdefault(str(part.path[-1]), []).append(part)
    for keyword, parts in uses.items():
        if keyword == "schema":
            yield _per_version(crd, release, parts)
            continue
        first = min(parts, key=lambda part: (len(part.path), str(part.path)))
        often = f", which this CRD uses {len(parts)} times" if len(parts) > 1 else ""
        message = f"Kubernetes {release} silently drops {keyword}{often}, so {_EFFECTS[keyword]}."
        advice = f"Upgrade the cluster to 1.{first.since} or later, or remove {keyword} and do not rely on it."
        yield Problem(RULE, first.path, message, advice)


def _matters(part: Ignored, crd: Crd) -> bool:
    keyword = part.path[-1]
    if keyword == "schema":
        return type(part.value) is dict and bool(part.value.get("openAPIV3Schema"))
    if keyword == "preserveUnknownFields":
        return part.value is False
    if keyword == "x-kubernetes-int-or-string":
        node: Any = crd.raw
        for step in part.path[:-1]:
            node = node[step]
        return bool(part.value) and not (node.get("anyOf") or node.get("allOf"))  # those say it the older way
    return keyword in _EFFECTS and part.value not in (False, "atomic")


def _per_version(crd: Crd, release: Release, parts: list[Ignored]) -> Problem:
    versions = crd.raw["spec"]["versions"]
    names = listing((versions[part.path[2]]["name"] for part in parts), "and")
    if release.minor < _GATED_SINCE:
        cause = f"Kubernetes {release} does not know schemas for each version, and would drop the schema of {names}"
    else:
        cause = (
            f"Kubernetes {release} would silently drop the schema of {names}, "
            "unless the feature gate CustomResourceWebhookConversion is on"
        )
    if any(version.schema_path for version in as_served(crd, release).versions.values()):
        effect = f"Only spec.validation would be enforced, and from 1.{PER_VERSION_SINCE} a CRD with both is refused."
    else:
        effect = f"No {crd.kind} would be validated: the API server would store any value, for the operator to trip on."
    advice = (
        "Give one schema for all versions in spec.validation, and remove those of the versions. "
        f"Schemas for each version work from Kubernetes 1.{PER_VERSION_SINCE}, but never beside spec.validation."
    )
    return Problem(RULE, parts[0].path, f"{cause}. {effect}", advice)
