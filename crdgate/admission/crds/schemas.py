"""The checks of a CRD's schemas, in the server's order, with its allowances for what the stored CRD already had."""

from collections.abc import Callable, Iterator
from functools import cached_property

from crdgate.admission.crds.definition import is_legacy
from crdgate.admission.crds.places import Place, invalid, places_of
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


def _defaulted(places: list[Place]) -> Iterator[Place]:
    """The server does not look at defaults under additionalProperties."""
    for place in places:
        if place.node.get("default") is not None and not any(step.is_map_value for step in place.lineage()):
            yield place


def check_defaults_pruned(places: list[Place]) -> Iterator[Refusal]:
    for place in _defaulted(places):
        if place.parent and not place.in_meta and type(default := place.node["default"]) in (dict, list):
            dropped: list[Dropped] = []
            prune_value(default, Schema(place.node), (*place.path, "default"), dropped)
            for each in dropped:
                yield invalid(each.path, "is in a default, but not in its schema", "Declare the field, or remove it.")


def check_defaults(places: list[Place], kube_version: KubeVersion, *, run_rules: bool) -> Iterator[Refusal]:
    for place in _defaulted(places):
        at, schema, default = (*place.path, "default"), Schema(place.node), copy_json(place.node["default"])
        outcome = Outcome({})
        for path, resource in embedded_resources(parts_of(default, schema)):
            decode_metadata(resource, (*at, *path), outcome)
            outcome.refusals += check_embedded(resource, (*at, *path))
        refusals = outcome.refusals or validate(default, schema, kube_version, at)
        if run_rules and not refusals and not place.is_resource:
            refusals = _broken_rules(place, kube_version)
        for refusal in refusals:
            advice = refusal.help
            if refusal.complaint == "is required":
                advice = f"Add `{refusal.path[-1]}` to the default: the fields' own defaults do not count here."
            yield invalid(refusal.path, refusal.complaint, advice)


def _broken_rules(place: Place, kube_version: KubeVersion) -> list[Refusal]:
    """A default must pass its rules as an update of itself, and where the release ratchets, as a creation too."""
    holder = {"default": place.node["default"]}
    schema = Schema({"type": "object", "properties": {"default": place.node}})
    parts = [part for part in parts_of(holder, schema) if part[2].rules]
    for old in (holder, None) if kube_version.ratchets else (holder,):
        found = check_rules(holder, schema, parts, old, None, kube_version)
        if broken := [each for each in found if each.rule == "admission.cel"]:
            return [invalid((*place.path, *each.path), each.complaint, each.help) for each in broken]
    return []


Check = Callable[[list[Place]], Iterator[Refusal]]

_STRUCTURAL_SINCE, _LIST_TYPES_SINCE, _SET_ITEMS_SINCE, _KEYS_PRESENT_SINCE = 15, 16, 17, 18


def _on_lists(check: Callable[[RawSchema, FieldPath], Iterator[Refusal]]) -> Check:
    def run(places: list[Place]) -> Iterator[Refusal]:
        for place in places:
            if not TOPOLOGY_KEYWORDS.isdisjoint(place.node):
                yield from check(place.node, place.path)

    return run


class SchemaChecks:
    def __init__(self, crd: Crd, kube_version: KubeVersion, old: Crd | None) -> None:
        self.crd, self.kube_version, self.old, self.legacy = crd, kube_version, old, is_legacy(crd)

    def run(self) -> Iterator[Refusal]:
        if not self.legacy and not self.crd.prunes and (self.old is None or self.old.prunes):
            advice = "Remove it, and put `x-kubernetes-preserve-unknown-fields: true` in the schema."
            yield invalid(("spec", "preserveUnknownFields"), "may not be true", advice)
        for version in {each.schema_path: each for each in self.crd.versions.values()}.values():
            if version.schema_path is not None:
                yield from self._check(version, places_of(version.raw_schema, version.schema_path))
            elif self.crd.prunes and version.served and self.kube_version.minor >= _STRUCTURAL_SINCE:
                yield invalid(
                    ("spec", "validation"), "is required when preserveUnknownFields is false", "Add a schema."
                )

    def _check(self, version: CrdVersion, places: list[Place]) -> Iterator[Refusal]:
        faults = self._check_form(version, places)
        yield from faults
        if faults or self.legacy:  # defaults and rules mean nothing until the schema is sound
            return
        yield from self._unless_stored(check_defaults_pruned, places)
        rule_faults: list[Refusal] = []
        if self.kube_version.runs_cel:
            ruled = [place for place in places if place.node.get(RULES)]
            rule_faults += check_rule_fields(ruled, self.kube_version)
            stored = self.old.versions.get(version.name) if self.old else None
            unchanged = stored is not None and stored.raw_schema == version.raw_schema
            rule_faults += compile_rules(ruled, self.kube_version, StoredRules(self._stored_expressions, unchanged))
        yield from rule_faults
        yield from check_defaults(places, self.kube_version, run_rules=self.kube_version.runs_cel and not rule_faults)

    def _check_form(self, version: CrdVersion, places: list[Place]) -> list[Refusal]:
        minor, root = self.kube_version.minor, places[0]
        structural = not self.legacy or (minor >= _STRUCTURAL_SINCE and self.crd.prunes)
        faults = list(check_root(root, has_status=version.has_status))
        for at, node in subschemas(root.node, root.path):
            faults += check_keywords(node, at, structural=structural)
            if self.legacy and self.old is None and node.get("default") is not None:
                faults.append(invalid((*at, "default"), "cannot be set in a v1beta1 CRD", "Move the CRD to v1."))
        if self.legacy and minor >= _LIST_TYPES_SINCE:
            structural = structural or any(_uses_extensions(place.node) for place in places)
        if structural:
            # A reference stands in for a type, and has been reported already.
            referring = {fault.path[:-1] for fault in faults if fault.path[-1] == "$ref"}
            found = check_structural(places) if self.crd.prunes else self._unless_stored(check_structural, places)
            faults += [fault for fault in found if fault.path[:-1] not in referring]
            faults += [fault for place in places if place.in_meta for fault in check_in_metadata(place)]
        if minor >= _LIST_TYPES_SINCE:
            faults += _on_lists(check_topology)(places)
        for check, since in ((check_set_items, _SET_ITEMS_SINCE), (check_keys_present, _KEYS_PRESENT_SINCE)):
            if minor >= since:
                faults += self._unless_stored(_on_lists(check), places)
        return faults

    def _unless_stored(self, check: Check, places: list[Place]) -> Iterator[Refusal]:
        """The server drops some checks for the whole CRD if the stored one fails them anywhere."""
        faults = list(check(places))
        if faults and not any(any(check(stored)) for stored in self._stored_places):
            yield from faults

    @cached_property
    def _stored_places(self) -> list[list[Place]]:
        versions = self.old.versions.values() if self.old else ()
        return [places_of(version.raw_schema, version.schema_path) for version in versions if version.schema_path]

    @cached_property
    def _stored_expressions(self) -> frozenset[str]:
        rules = (rule for places in self._stored_places for place in places for rule in place.node.get(RULES) or ())
        return frozenset(rule.get(field) or "" for rule in rules for field in ("rule", "messageExpression"))


def _uses_extensions(node: RawSchema) -> bool:
    names = ("embedded-resource", "preserve-unknown-fields", "int-or-string", "list-type", "list-map-keys")
    return any(node.get(f"x-kubernetes-{name}") for name in names)
