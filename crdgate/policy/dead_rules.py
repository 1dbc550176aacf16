"""Rules that could never fire, since they name what the target's CRDs lack."""

from __future__ import annotations

from collections.abc import Iterator

from crdgate.admission.messages import listing, nearest
from crdgate.core.findings import Finding
from crdgate.policy.match import RuleMatch
from crdgate.policy.model import Case, PackRule
from crdgate.policy.paths import Pattern, Wildcard, format_pattern
from crdgate.policy.subject import TargetContext
from crdgate.schemas.model import Schema
from crdgate.source.manifests import Document

_ANYTHING = Schema({"x-kubernetes-preserve-unknown-fields": True})
_METADATA_FIELDS = (
    "name generateName namespace labels annotations finalizers ownerReferences uid resourceVersion generation "
    "creationTimestamp deletionTimestamp deletionGracePeriodSeconds managedFields selfLink"
).split()
_RESOURCE = Schema(
    {
        "properties": {
            "apiVersion": {},
            "kind": {},
            "metadata": {"properties": dict.fromkeys(_METADATA_FIELDS, _ANYTHING.raw)},
        }
    }
)


def dead_parts(rule: PackRule, case: Case, world: TargetContext) -> Iterator[Finding]:
    def dead(source: Document, cause: str, near: str | None, field: str | None = None) -> Finding:
        advice = f"Did you mean {near}?" if near else "Correct it, or narrow the rule's `match`."
        message = f"{rule.full_id} {cause}, so it cannot work as written."
        finding = Finding(
            rule="policy.dead-rule", severity="warning", target=world.target, message=message, help=advice, field=field
        )
        return finding.at(source.locate())

    schemas = _schemas(case.match, world)
    unknown = [kind for kind in case.match.wanted("kind") if "*" not in kind and kind not in schemas]
    if unknown:
        siblings = [world.cluster.catalog.kinds_in(group) for group in case.match.wanted("group")]
        for kind in unknown if siblings and all(siblings) else ():
            near = nearest(kind, [name for kinds in siblings for name in kinds if name not in schemas])
            if near and near != kind:  # otherwise its CRD is just not in this target
                yield dead(case.source, f"matches the kind {kind}, which this target's CRDs lack", near)
        return  # the fields may be those of the kind that is not known
    kinds, versions = listing(sorted(schemas)), [schema for found in schemas.values() for schema in found]
    if schemas and not versions:
        yield dead(case.source, f"matches no version that {kinds} has", None)
    for field in case.fields() if versions else ():
        gaps = [_gap(schema, pattern) for schema in versions for pattern in field.patterns]
        if all(gaps):
            pattern, near = max(filter(None, gaps), key=lambda gap: len(gap[0]))
            name = format_pattern(pattern)
            yield dead(field.source, f"names {name}, which {kinds} does not have", near, name)


def _schemas(match: RuleMatch, world: TargetContext) -> dict[str, list[Schema]]:
    """The schemas of the matched versions, by kind."""
    catalog, found = world.cluster.catalog, dict[str, list[Schema]]()
    for group, kind in catalog.kinds():
        if match.takes_kind(group, kind) and (crd := catalog.crd(group, kind)):
            versions = [version for name, version in crd.versions.items() if match.takes("version", name)]
            found.setdefault(kind, []).extend(version.schema if crd.prunes else _ANYTHING for version in versions)
    for (group, kind), manifests in world.by_kind.items():
        if match.takes_kind(group, kind) and not catalog.crd(group, kind):
            for version in {manifest.version for manifest in manifests if match.takes("version", manifest.version)}:
                builtin = world.cluster.builtins.find(group, version, kind)
                found.setdefault(kind, []).append(builtin.schema if builtin else _ANYTHING)
    # A rule for any kind may be meant for one that this target lacks.
    is_open = not match.wanted("kind") or any("*" in kind for kind in match.wanted("kind"))
    return {} if is_open and not match.wanted("group") else found


def _gap(schema: Schema, pattern: Pattern) -> tuple[Pattern, str | None] | None:
    """The path up to the first step that the schema lacks, and the name that may have been meant."""
    for depth, step in enumerate(pattern):
        if (depth == 0 or schema.embedded) and step in _RESOURCE.properties.declared:
            schema = _RESOURCE
        if step is Wildcard.VALUE and schema.properties.declared:
            return None
        child = schema.child(0 if step is Wildcard.ITEM else "*" if step is Wildcard.VALUE else step)
        if child is None:
            if schema.preserves_unknown or (schema.is_map and schema.additional is None):
                return None
            near = nearest(step, list(schema.properties.declared)) if isinstance(step, str) else None
            if schema.items and isinstance(step, str):
                near = format_pattern((*pattern[:depth], Wildcard.ITEM, step))
            return pattern[: depth + 1], near
        schema = child
    return None
