"""Defaults must be what the schema itself would keep and accept."""

from collections.abc import Iterator

from crdgate.admission.crds.faults import invalid
from crdgate.admission.crds.places import Place
from crdgate.admission.metadata import check_embedded, decode_metadata
from crdgate.admission.outcome import Dropped, Outcome, Refusal
from crdgate.admission.prune import copy_json, prune_value
from crdgate.admission.rules import check_rules
from crdgate.admission.validate import validate
from crdgate.admission.walk import embedded_resources, parts_of
from crdgate.core.kube_version import Release
from crdgate.schemas.model import Schema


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


def check_defaults(places: list[Place], release: Release, *, run_rules: bool) -> Iterator[Refusal]:
    for place in _defaulted(places):
        at, schema, default = (*place.path, "default"), Schema(place.node), copy_json(place.node["default"])
        outcome = Outcome({})
        for path, resource in embedded_resources(parts_of(default, schema)):
            decode_metadata(resource, (*at, *path), outcome)
            outcome.refusals += check_embedded(resource, (*at, *path))
        refusals = outcome.refusals or validate(default, schema, release, at)
        if run_rules and not refusals and not place.is_resource:
            refusals = _broken_rules(place, release)
        for refusal in refusals:
            advice = refusal.help
            if refusal.complaint == "is required":
                advice = f"Add `{refusal.path[-1]}` to the default: the fields' own defaults do not count here."
            yield invalid(refusal.path, refusal.complaint, advice)


def _broken_rules(place: Place, release: Release) -> list[Refusal]:
    """A default must pass its rules as an update of itself, and where the release ratchets, as a creation too."""
    holder = {"default": place.node["default"]}
    schema = Schema({"type": "object", "properties": {"default": place.node}})
    parts = [part for part in parts_of(holder, schema) if part[2].rules]
    for old in (holder, None) if release.ratchets else (holder,):
        found = check_rules(holder, schema, parts, old, None, release)
        if broken := [each for each in found if each.rule == "admission.cel"]:
            return [invalid((*place.path, *each.path), each.complaint, each.help) for each in broken]
    return []
