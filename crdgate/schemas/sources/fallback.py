"""CRDs for the kinds that nothing in the repository or its settings defines."""

from __future__ import annotations

from crdgate.render.model import Context
from crdgate.schemas.catalog import Definition
from crdgate.schemas.sources.kinds import ApiKind, is_well_formed
from crdgate.schemas.sources.schema_catalog import SchemaCatalog
from crdgate.source.objects import Manifest


def find_definitions(
    wanted: set[ApiKind], manifests: list[Manifest], context: Context, catalog: str | None
) -> list[Definition]:
    """At most one definition a kind: from a known operator's release, or else from a catalog of JSON Schemas.

    `manifests` are the target's objects, which may tell the operators' versions.
    """
    wanted = set(filter(is_well_formed, wanted))
    found: list[Definition] = []
    if wanted and context.downloads.fetch:
        from crdgate.schemas.sources.releases import released_definitions

        found += released_definitions(wanted, manifests, context)
    if catalog is not None or context.downloads.fetch:
        defined = {(definition.group, definition.kind) for definition in found}
        rest = [(group, version, kind) for group, version, kind in wanted if (group, kind) not in defined]
        found += SchemaCatalog(catalog, context).definitions(rest)
    defined = {(definition.group, definition.kind) for definition in found}
    incomplete = {group for group, _, kind in wanted if (group, kind) not in defined}
    return [_doubted(each) if each.group in incomplete else each for each in found]


def _doubted(definition: Definition) -> Definition:
    """An exact CRD makes the other kinds of its group read as mistakes, though their download may just have failed."""
    return Definition(definition.manifest, definition.source, exact=False)
