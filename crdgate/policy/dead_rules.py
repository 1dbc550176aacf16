"""Finds rules that can never fire, because they name a kind, version or field that the target's CRDs lack."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from crdgate.core.findings import Finding
from crdgate.core.words import listing, nearest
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
_METADATA = {"properties": dict.fromkeys(_METADATA_FIELDS, _ANYTHING.raw)}
_RESOURCE = Schema({"properties": {"apiVersion": {}, "kind": {}, "metadata": _METADATA}})


def dead_rule_findings(rule: PackRule, case: Case, context: TargetContext) -> Iterator[Finding]:
    def dead(source: Document, cause: str, near: str | None, field: str | None = None) -> Finding:
        advice = f"Did you mean {near}?" if near else "Correct it, or narrow the rule's `match`."
        message = f"{rule.full_id} {cause}, so it cannot work as written."
        finding = Finding(rule="policy.dead-rule", severity="warning", message=message, help=advice, field=field)
        return replace(finding, target=context.target).at(source.locate())

    schemas = _schemas(case.match, context)
    unknown = [kind for kind in case.match.wanted("kind") if "*" not in kind and kind not in schemas]
    if unknown:
        siblings = [context.server.catalog.kinds_in(group) for group in case.match.wanted("group")]
        for kind in unknown if siblings and all(siblings) else ():
            near = nearest(kind, [name for kinds in siblings for name in kinds if name not in schemas])
            if near and near != kind:  # otherwise its CRD is just not in this target
                yield dead(case.source, f"matches the kind {kind}, which this target's CRDs lack", near)
        return  # the fields may be those of the kind that is not known
    kinds, versions = listing(sorted(schemas)), [schema for found in schemas.values() for schema in found]
    if schemas and not versions:
        yield dead(case.source, f"matches no version that {kinds} has", None)
    for field in case.fields() if versions else ():
        missing = [_missing_step(schema, pattern) for schema in versions for pattern in field.patterns]
        if all(missing):
            pattern, near = max(filter(None, missing), key=lambda step: len(step[0]))
            name = format_pattern(pattern)
            yield dead(field.source, f"names {name}, which {kinds} does not have", near, name)


def _schemas(match: RuleMatch, context: TargetContext) -> dict[str, list[Schema]]:
    """The schemas of the matched versions, by kind."""
    catalog, found = context.server.catalog, dict[str, list[Schema]]()
    for group, kind in catalog.kinds():
        if match.matches_kind(group, kind) and (crd := catalog.crd(group, kind)):
            versions = [version for name, version in crd.versions.items() if match.matches("version", name)]
            found.setdefault(kind, []).extend(version.schema if crd.prunes else _ANYTHING for version in versions)
    for (group, kind), manifests in context.by_kind.items():
        if match.matches_kind(group, kind) and not catalog.crd(group, kind):
            for version in {manifest.version for manifest in manifests if match.matches("version", manifest.version)}:
                builtin = context.server.builtins.find(group, version, kind)
                found.setdefault(kind, []).append(builtin.schema if builtin else _ANYTHING)
    # A rule for any kind may be meant for one that this target lacks.
    is_open = not match.wanted("kind") or any("*" in kind for kind in match.wanted("kind"))
    return {} if is_open and not match.wanted("group") else found


def _missing_step(schema: Schema, pattern: Pattern) -> tuple[Pattern, str | None] | None:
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
