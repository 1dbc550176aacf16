"""Finds which fields of a release depend on values that only the cluster has, by rendering it with other values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from crdgate.core.fields import ABSENT, merged, nested, value_at
from crdgate.core.findings import FieldPath
from crdgate.render.helm.chart import StagedChart
from crdgate.render.model import by_kind
from crdgate.source.objects import Manifest, ValueDependence

# A value that a template prints as it is. Charts leave many such out of values.yaml.
_PRINTED = re.compile(
    rb"\{\{-?\s*(?:required \"[^\"]*\" )?\$?\.Values((?:\.\w+)+)\s*(?:\|\s*(?:quote|int|default [^|}]*)\s*)*-?\}\}"
)
_REQUIRED = re.compile(
    rb"\brequired\s+(?:\"[^\"]*\"|`[^`]*`|\([^()]*\))\s+\$?\.Values((?:\.\w+)+)|\.Values((?:\.\w+)+)\s*\|\s*required\b"
)


@dataclass
class UnknownValues:
    paths: list[FieldPath] = field(default_factory=list)  # the cluster sets these values
    any_but: dict[str, Any] | None = None  # it may set any value, but these win over it
    names: bool = False  # it gives the release its name or namespace

    def __bool__(self) -> bool:
        return bool(self.paths) or self.any_but is not None or self.names

    def may_set(self, path: FieldPath) -> bool:
        if any(path[: len(unknown)] == unknown for unknown in self.paths):
            return True
        return self.any_but is not None and value_at(self.any_but, path) is ABSENT


def other_values(chart: StagedChart, given: Sequence[dict[str, Any]], unknown: UnknownValues) -> list[dict[str, Any]]:
    """Two sets of values that differ wherever the cluster's may: one in texts and numbers, one in switches."""
    values: dict[str, Any] = {}
    for path in (*_paths_in(chart, _PRINTED), *unknown.paths):
        if all(type(step) is str for step in path) and unknown.may_set(path):
            values = merged(values, nested(path, ""))
    for layer in (chart.default_values(), *given):
        values = merged(values, layer)
    return [_changed(values, (), unknown, switches) or {} for switches in (False, True)]


def required_values(chart: StagedChart, given: Sequence[dict[str, Any]], unknown: UnknownValues) -> dict[str, Any]:
    """A stand-in for each `required` value that is empty here, and that the cluster may set."""
    known = reduce(merged, given, chart.default_values())
    paths = (path for path in _paths_in(chart, _REQUIRED) if value_at(known, path) in (ABSENT, None, ""))
    return reduce(merged, (nested(path, "unknown") for path in paths if unknown.may_set(path)), {})


def dependence(
    real: Sequence[Manifest], probes: Sequence[Sequence[Manifest] | None], unknown: UnknownValues
) -> dict[tuple[str, str | None], ValueDependence]:
    """By kind and name. A probe is None if the chart refused its values, and then any value may depend on them."""
    found = {}
    others = [None if probe is None else by_kind(probe) for probe in probes]
    for kind, manifests in by_kind(real).items():
        for index, manifest in enumerate(manifests):
            twins = [_twin(manifest, index, manifests, (other or {}).get(kind, [])) for other in others]
            changed: set[FieldPath] = set() if twins[0] else {()}
            missing: set[FieldPath] = set()
            for twin in filter(None, twins):
                for path, is_missing in _differences(manifest.value, twin.value, ()):
                    (missing if is_missing else changed).add(path)
            # A switch that turns the whole object off puts its kind in doubt, but makes none of its fields right.
            if any(other is not None and not twin for other, twin in zip(others, twins, strict=True)):
                missing |= {("apiVersion",), ("kind",)}
            may_gain = unknown.any_but is not None and getattr(manifest.origin, "has_logic", True)
            found[manifest.kind, manifest.name] = ValueDependence(frozenset(changed), frozenset(missing), may_gain)
    return found


def _twin(manifest: Manifest, index: int, own: list[Manifest], others: list[Manifest]) -> Manifest | None:
    """The same object in a probe. Its name may depend on the values."""
    in_order = others[index] if len(others) == len(own) else None
    return next((other for other in others if other.name == manifest.name), in_order)


def _paths_in(chart: StagedChart, pattern: re.Pattern[bytes]) -> Iterator[FieldPath]:
    for at, template in chart.templates():
        for match in pattern.finditer(template):
            yield (*at, *b"".join(match.groups(b"")).decode().split(".")[1:])


def _changed(value: Any, path: FieldPath, unknown: UnknownValues, switches: bool) -> Any:
    """The part of a value that changes, or None. helm merges maps, and replaces a list whole."""
    if type(value) is dict:
        parts = {key: _changed(item, (*path, key), unknown, switches) for key, item in value.items()}
        return {key: part for key, part in parts.items() if part is not None} or None
    if type(value) is list:
        items = [_changed(item, (*path, index), unknown, switches) for index, item in enumerate(value)]
        if all(item is None for item in items):
            return None
        return [
            old if new is None else merged(old, new) if type(old) is dict else new
            for old, new in zip(value, items, strict=True)
        ]
    if not unknown.may_set(path):
        return None
    if switches:
        return not value if type(value) is bool or path in unknown.paths else None
    # One more digit leaves a version a version, and a name a name.
    return (
        value + "1"
        if type(value) is str
        else value + 1
        if type(value) in (int, float)
        else "1"
        if path in unknown.paths
        else None
    )


def _differences(real: Any, other: Any, path: FieldPath) -> Iterator[tuple[FieldPath, bool]]:
    """Each field that differs, and whether `other` lacks it."""
    if type(real) is dict and type(other) is dict:
        for key in real.keys() | other.keys():
            yield from _differences(real.get(key, ABSENT), other.get(key, ABSENT), (*path, key))
    elif type(real) is list and type(other) is list and len(real) == len(other):
        for index, item in enumerate(real):
            yield from _differences(item, other[index], (*path, index))
    elif real != other:
        yield path, other is ABSENT
