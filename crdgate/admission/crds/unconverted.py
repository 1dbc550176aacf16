"""`crd.versions-differ`: versions whose schemas differ, with nothing to convert between them."""

from collections.abc import Iterator
from itertools import permutations

from crdgate.admission.crds.places import RESOURCE_FIELDS
from crdgate.admission.words import listing
from crdgate.core.findings import Problem
from crdgate.core.kube_version import Release
from crdgate.schemas.crd import Crd, CrdVersion
from crdgate.schemas.legacy import as_served
from crdgate.schemas.model import Schema
from crdgate.schemas.substance import substance

RULE = "crd.versions-differ"
_MOST_FIELDS = 8


def check_unconverted(crd: Crd, release: Release) -> Iterator[Problem]:
    """At most one problem. The schemas count even where the server ignores them: the operator does not."""
    served = as_served(crd, release)
    if served.converts_by_webhook or len(crd.versions) < 2:
        return
    versions = [version for version in crd.versions.values() if version.served]
    # Every write passes through the storage version, served or not.
    hidden = [version for version in crd.versions.values() if version.storage and not version.served]
    pairs = list(permutations(versions, 2))
    if served.prunes:
        pairs += [(version, storage) for storage in hidden for version in versions]
    missing: dict[str, dict[str, None]] = {}
    for source, target in pairs:
        if fields := list(_lacking(source.schema, target.schema, "", is_resource=True)):
            missing.setdefault(target.name, {}).update(dict.fromkeys(fields))
    forms = [substance(version.raw_schema) for version in versions]
    if not missing and all(form == forms[0] for form in forms):
        return
    named = versions + [version for version in hidden if version.name in missing]
    message = (
        f"The schemas of {crd.kind} {listing((version.name for version in named), 'and')} differ, "
        f"and nothing converts between them: the API server only changes apiVersion. {_effect(missing, served)}"
    )
    advice = "Add a conversion webhook, make the schemas the same, or serve one version only."
    if crd.converts_by_webhook:
        advice = f"Kubernetes {release} drops this CRD's conversion webhook. Upgrade to 1.15, or serve one version."
    yield Problem(RULE, _place(crd, named), message, advice, "warning")


def _effect(missing: dict[str, dict[str, None]], crd: Crd) -> str:
    if not missing:
        return "An object written in one version may be invalid, or get other defaults, in another."
    sentences = []
    for name in sorted(missing, key=lambda name: not crd.versions[name].storage):
        # The spec comes before the status, and a whole section before a detail.
        ranked = sorted(missing[name], key=lambda field: (field.startswith("status"), field.count("."), field))
        fields = listing(ranked, "and", _MOST_FIELDS)
        if not crd.prunes:
            sentences.append(f"A client of {name} does not know {fields}, and may lose that when it writes.")
        elif crd.versions[name].storage:
            sentences.append(f"Objects are stored as {name}, so every write loses {fields}.")
        else:
            sentences.append(f"Reading or updating an object as {name} loses {fields}.")
    return " ".join(sentences)


def _lacking(source: Schema, target: Schema, path: str, *, is_resource: bool, kept: bool = False) -> Iterator[str]:
    """The topmost fields of `source` that `target` has no room for."""
    kept = kept or target.preserves_unknown
    if source.type and target.type and source.type != target.type:
        return
    for name, field in source.fields():
        if is_resource and name in RESOURCE_FIELDS:
            continue
        inner = f"{path}.{name}" if path else name
        if other := target.child(name):
            yield from _lacking(field, other, inner, is_resource=other.embedded)
        elif not kept and not target.is_map:
            yield inner
    if source.items and target.items:
        yield from _lacking(source.items, target.items, f"{path}[*]", is_resource=target.items.embedded, kept=kept)
    if source.additional and target.additional:
        yield from _lacking(source.additional, target.additional, f"{path}.*", is_resource=target.additional.embedded)
    elif (source.is_map or source.preserves_unknown) and target.type == "object" and not (kept or target.is_map):
        yield f"{path}.*" if path else "undeclared fields"


def _place(crd: Crd, named: list[CrdVersion]) -> tuple[str | int, ...]:
    """A name, so that the finding stays the same one when the schemas are edited."""
    odd = next((version for version in named if not version.storage), named[0])
    return "spec", "versions", list(crd.versions).index(odd.name), "name"
