"""Checks a CRD's schemas and defaults in the server's order. Like the server, it allows what the stored CRD had."""

from collections.abc import Callable, Iterator
from functools import cached_property

from crdgate.admission.crds.nodes import SchemaNode, invalid, schema_nodes
from crdgate.admission.crds.rules import RULES, StoredRules, check_rule_fields, compile_rules
from crdgate.admission.crds.structural import (
    TOPOLOGY_KEYWORDS,
    check_in_metadata,
    check_keys_present,
    check_keywords,
    check_root,
    check_set_items,
    check_structural,
    check_topology,
)
from crdgate.admission.metadata import check_embedded, decode_metadata
from crdgate.admission.outcome import Dropped, Outcome, Refusal
from crdgate.admission.prune import copy_json, prune_value
from crdgate.admission.ratchet import embedded_resources, parts_of
from crdgate.admission.rules import check_rules
from crdgate.admission.validate import validate
from crdgate.core.findings import FieldPath
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.crd import Crd, CrdVersion, subschemas
from crdgate.schemas.model import RawSchema, Schema

NodesCheck = Callable[[list[SchemaNode]], Iterator[Refusal]]

_STRUCTURAL_SINCE, _LIST_TYPES_SINCE, _SET_ITEMS_SINCE, _KEYS_PRESENT_SINCE = 15, 16, 17, 18


class SchemaChecks:
    def __init__(self, crd: Crd, kube_version: KubeVersion, old: Crd | None) -> None:
        self.crd, self.kube_version, self.old, self.legacy = crd, kube_version, old, crd.legacy

    def run(self) -> Iterator[Refusal]:
        if not self.legacy and not self.crd.prunes and (self.old is None or self.old.prunes):
            advice = "Remove it, and put `x-kubernetes-preserve-unknown-fields: true` in the schema."
            yield invalid(("spec", "preserveUnknownFields"), "may not be true", advice)
        for version in {version.schema_path: version for version in self.crd.versions.values()}.values():
            if version.schema_path is not None:
                yield from self._check(version, schema_nodes(version.raw_schema, version.schema_path))
            elif self.crd.prunes and version.served and self.kube_version.minor >= _STRUCTURAL_SINCE:
                yield invalid(
                    ("spec", "validation"), "is required when preserveUnknownFields is false", "Add a schema."
                )

    def _check(self, version: CrdVersion, nodes: list[SchemaNode]) -> Iterator[Refusal]:
        faults = self._check_form(version, nodes)
        yield from faults
        if faults or self.legacy:  # defaults and rules mean nothing until the schema is sound
            return
        yield from self._unless_stored(_check_defaults_pruned, nodes)
        rule_faults: list[Refusal] = []
        if self.kube_version.runs_cel:
            with_rules = [node for node in nodes if node.raw.get(RULES)]
            rule_faults += check_rule_fields(with_rules, self.kube_version)
            stored = self.old.versions.get(version.name) if self.old else None
            unchanged = stored is not None and stored.raw_schema == version.raw_schema
            rule_faults += compile_rules(
                with_rules, self.kube_version, StoredRules(self._stored_expressions, unchanged)
            )
        yield from rule_faults
        yield from _check_defaults(nodes, self.kube_version, run_rules=self.kube_version.runs_cel and not rule_faults)

    def _check_form(self, version: CrdVersion, nodes: list[SchemaNode]) -> list[Refusal]:
        minor, root = self.kube_version.minor, nodes[0]
        structural = not self.legacy or (minor >= _STRUCTURAL_SINCE and self.crd.prunes)
        faults = list(check_root(root, has_status=version.has_status))
        for at, raw in subschemas(root.raw, root.path):
            faults += check_keywords(raw, at, structural=structural)
            if self.legacy and self.old is None and raw.get("default") is not None:
                faults.append(invalid((*at, "default"), "cannot be set in a v1beta1 CRD", "Move the CRD to v1."))
        if self.legacy and minor >= _LIST_TYPES_SINCE:
            structural = structural or any(_uses_extensions(node.raw) for node in nodes)
        if structural:
            # A reference stands in for a type, and has been reported already.
            referring = {fault.path[:-1] for fault in faults if fault.path[-1] == "$ref"}
            found = check_structural(nodes) if self.crd.prunes else self._unless_stored(check_structural, nodes)
            faults += [fault for fault in found if fault.path[:-1] not in referring]
            faults += [fault for node in nodes if node.in_meta for fault in check_in_metadata(node)]
        if minor >= _LIST_TYPES_SINCE:
            faults += _on_lists(check_topology)(nodes)
        for check, since in ((check_set_items, _SET_ITEMS_SINCE), (check_keys_present, _KEYS_PRESENT_SINCE)):
            if minor >= since:
                faults += self._unless_stored(_on_lists(check), nodes)
        return faults

    def _unless_stored(self, check: NodesCheck, nodes: list[SchemaNode]) -> Iterator[Refusal]:
        """Runs a check that the server skips for the whole CRD if the stored CRD fails it anywhere."""
        faults = list(check(nodes))
        if faults and not any(any(check(stored)) for stored in self._stored_nodes):
            yield from faults

    @cached_property
    def _stored_nodes(self) -> list[list[SchemaNode]]:
        versions = self.old.versions.values() if self.old else ()
        return [schema_nodes(version.raw_schema, version.schema_path) for version in versions if version.schema_path]

    @cached_property
    def _stored_expressions(self) -> frozenset[str]:
        rules = (rule for nodes in self._stored_nodes for node in nodes for rule in node.raw.get(RULES) or ())
        return frozenset(rule.get(field) or "" for rule in rules for field in ("rule", "messageExpression"))


def _defaulted(nodes: list[SchemaNode]) -> Iterator[SchemaNode]:
    """Yields the nodes that have a default. The server does not check defaults under additionalProperties."""
    for node in nodes:
        if node.raw.get("default") is not None and not any(step.is_map_value for step in node.lineage()):
            yield node


def _check_defaults_pruned(nodes: list[SchemaNode]) -> Iterator[Refusal]:
    for node in _defaulted(nodes):
        if node.parent and not node.in_meta and type(default := node.raw["default"]) in (dict, list):
            dropped: list[Dropped] = []
            prune_value(default, Schema(node.raw), (*node.path, "default"), dropped)
            for field in dropped:
                yield invalid(field.path, "is in a default, but not in its schema", "Declare the field, or remove it.")


def _check_defaults(nodes: list[SchemaNode], kube_version: KubeVersion, *, run_rules: bool) -> Iterator[Refusal]:
    for node in _defaulted(nodes):
        at, schema, default = (*node.path, "default"), Schema(node.raw), copy_json(node.raw["default"])
        outcome = Outcome({})
        for path, resource in embedded_resources(parts_of(default, schema)):
            decode_metadata(resource, (*at, *path), outcome)
            outcome.refusals += check_embedded(resource, (*at, *path))
        refusals = outcome.refusals or validate(default, schema, kube_version, at)
        if run_rules and not refusals and not node.is_resource:
            refusals = _broken_rules(node, kube_version)
        for refusal in refusals:
            advice = refusal.help
            if refusal.missing:
                advice = f"Add `{refusal.path[-1]}` to the default: the fields' own defaults do not count here."
            yield invalid(refusal.path, refusal.complaint, advice)


def _broken_rules(node: SchemaNode, kube_version: KubeVersion) -> list[Refusal]:
    """Runs a node's rules on its default: as an update of itself and, if the server ratchets, as a creation too."""
    holder = {"default": node.raw["default"]}
    schema = Schema({"type": "object", "properties": {"default": node.raw}})
    parts = [part for part in parts_of(holder, schema) if part[2].rules]
    for old in (holder, None) if kube_version.ratchets else (holder,):
        found = check_rules(holder, schema, parts, old, None, kube_version)
        if broken := [refusal for refusal in found if refusal.rule == "admission.cel"]:
            return [invalid((*node.path, *refusal.path), refusal.complaint, refusal.help) for refusal in broken]
    return []


def _on_lists(check: Callable[[RawSchema, FieldPath], Iterator[Refusal]]) -> NodesCheck:
    def run(nodes: list[SchemaNode]) -> Iterator[Refusal]:
        for node in nodes:
            if not TOPOLOGY_KEYWORDS.isdisjoint(node.raw):
                yield from check(node.raw, node.path)

    return run


def _uses_extensions(raw: RawSchema) -> bool:
    names = ("embedded-resource", "preserve-unknown-fields", "int-or-string", "list-type", "list-map-keys")
    return any(raw.get(f"x-kubernetes-{name}") for name in names)
