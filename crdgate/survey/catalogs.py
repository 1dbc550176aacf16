"""Settles each target's CRDs. For one kind, the most exact source wins."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from crdgate.admission.cluster import Cluster, unusable
from crdgate.admission.outcome import Outcome
from crdgate.admission.problems import describe
from crdgate.findings import Finding
from crdgate.inputs import Input, Reader
from crdgate.objects import Manifest
from crdgate.render.lookup import ByKind, by_kind
from crdgate.schemas.catalog import Catalog, Definition, is_crd
from crdgate.schemas.crd import CRD_GROUP, CRD_KIND, UnusableCrd
from crdgate.schemas.model import Schema
from crdgate.survey.model import Draft, Elsewhere, Means, Target

_OWN_RANKS = 3  # --crds, what the target deploys, and its `crds`


def given_crds(sources: Sequence[Input], reader: Reader, findings: list[Finding]) -> list[Definition]:
    manifests, faults, _ = reader.read_all(sources)
    findings += [fault for fault in faults if fault.rule != "yaml.duplicate-key" and fault.kind in (None, CRD_KIND)]
    return [Definition(manifest) for manifest in manifests if is_crd(manifest)]


def settle_targets(drafts: list[Draft], given: list[Definition], means: Means, fall_back: bool) -> list[Target]:
    deployed = {draft.name: list(_deployed(draft)) for draft in drafts}
    in_repository = [definition for each in deployed.values() for definition in each]
    # What no target claims may use the CRDs that the targets name, where those agree.
    named_by_any = [definition for draft in drafts for definition in draft.named]
    unreached = frozenset(
        part.entry for draft in drafts for part in draft.parts if part.entry and (part.skips or part.findings)
    )
    targets = []
    for draft in drafts:
        own = deployed[draft.name]
        ranks = [
            given,
            [definition for definition in own if definition.exact],
            draft.named,
            [definition for definition in in_repository if definition.exact],
            [] if draft.named else named_by_any,
            own,
            in_repository,
        ]
        manifests = [manifest for part in draft.parts for manifest in part.manifests]
        kinds = by_kind(manifests)
        cluster = Cluster(Catalog(ranks), draft.context.release, draft.snapshot)
        if means.shared and _lacks_a_crd(cluster, Catalog(ranks[:_OWN_RANKS]), kinds):
            shared = means.shared(draft.name, deployed.keys(), means)
            exact = [[definition for definition in rank if definition.exact] for rank in shared]
            ranks = [*ranks[:_OWN_RANKS], *exact, *ranks[_OWN_RANKS:], *shared]
            cluster.catalog = Catalog(ranks)
        if fall_back and (fallbacks := _fallbacks(cluster, manifests, kinds, draft, means)):
            cluster.catalog = Catalog([*ranks, fallbacks])
        entries = {manifest.entry: part for part in draft.parts for manifest in part.manifests}
        brought = frozenset((each.group, each.kind) for each in (own if draft.named else in_repository))
        recorded = set(draft.snapshot.definitions if draft.snapshot else ())
        pinned = [definition for definition in draft.named if definition not in recorded]
        target = Target(
            draft.name, cluster, manifests, draft.paths, entries, own, brought, unreached, draft.snapshot, pinned
        )
        vars(target)["by_kind"] = kinds  # it would only work that out again
        targets.append(target)
    return targets


def _lacks_a_crd(cluster: Cluster, own: Catalog, kinds: ByKind) -> bool:
    return any(not own.definitions(group, kind) and not cluster.builtins.has_group(group) for group, kind in kinds)


def _deployed(draft: Draft) -> Iterable[Definition]:
    """Files that the target names as a source of CRDs are only that, though they lie under its paths."""
    named_files = {definition.manifest.origin.file for definition in draft.named}
    for part in draft.parts:
        for manifest in [each for each in part.manifests if each.kind == CRD_KIND and is_crd(each)]:
            definition = Definition(manifest, part.entry if part.foreign else "", part.pinned)
            is_copy = manifest.entry is None and manifest.origin.file in named_files
            if not is_copy and not (part.partial and definition.crd is None):
                yield definition


def _fallbacks(
    cluster: Cluster, manifests: list[Manifest], kinds: ByKind, draft: Draft, means: Means
) -> list[Definition]:
    if not (means.catalog or means.downloads.fetch):
        return []
    wanted = {
        (group, manifest.version, kind)
        for (group, kind), found in kinds.items()
        if not cluster.catalog.definitions(group, kind) and not cluster.builtins.has_group(group)
        for manifest in found
    }
    if not wanted:
        return []
    from crdgate.sources.fallback import find_definitions

    means.progress(f"Looking for the CRDs of {len(wanted)} kinds")
    return find_definitions(wanted, manifests, draft.context, means.catalog)


def unusable_crds(target: Target) -> Iterable[Finding]:
    """A CRD from a source is not among the objects to check, so its faults matter only when an object needs it."""
    checked_anyway = {manifest.origin.file for manifest in target.by_kind.get((CRD_GROUP, CRD_KIND), ())}
    for group, kind in sorted(target.by_kind):
        for each in target.cluster.catalog.definitions(group, kind):
            if isinstance(each.manifest.origin, Elsewhere):
                continue
            if each.exact and each.manifest.origin.file not in checked_anyway and isinstance(each.loaded, UnusableCrd):
                problems = describe(Outcome({}, refusals=unusable(each.loaded)), CRD_KIND, Schema({}))
                yield from map(each.manifest.finding, problems)
