"""What a version serves beside its objects: printer columns, selectable fields and subresources."""

from collections.abc import Iterator
from typing import Any

from crdgate.admission.crds.definition import is_legacy
from crdgate.admission.crds.faults import as_list, as_object, as_text, invalid
from crdgate.admission.crds.field_paths import schema_at
from crdgate.admission.outcome import Refusal
from crdgate.admission.words import listing
from crdgate.core.findings import FieldPath
from crdgate.core.kube_version import Release
from crdgate.schemas.crd import Crd
from crdgate.schemas.model import RawSchema

_COLUMN_TYPES = ("string", "integer", "number", "boolean", "date")
_COLUMN_FORMATS = ("int32", "int64", "float", "double", "byte", "date", "date-time", "password")
_SCALE_PATHS = {
    "specReplicasPath": (".spec.",),
    "statusReplicasPath": (".status.",),
    "labelSelectorPath": (".spec.", ".status."),
}
_SHARED_IN_LEGACY = {"schema": "validation", **{name: name for name in ("subresources", "additionalPrinterColumns")}}
_MOST_SELECTABLE = 8
_SELECTABLE_SINCE = 31


def check_serving(crd: Crd, release: Release) -> Iterator[Refusal]:
    spec, legacy = crd.raw["spec"], is_legacy(crd)
    versions = as_list(spec.get("versions"))
    holders: list[tuple[FieldPath, Any]] = [(("spec", "versions", index), each) for index, each in enumerate(versions)]
    if legacy:
        holders.append((("spec",), spec))
        yield from _check_sharing(spec, versions)
    for at, holder in holders:
        for index, column in enumerate(as_list(holder.get("additionalPrinterColumns"))):
            place = (*at, "additionalPrinterColumns", index)
            yield from _check_column(as_object(column), place, "JSONPath" if legacy else "jsonPath")
        if type(scale := as_object(holder.get("subresources")).get("scale")) is dict:
            yield from _check_scale(scale, (*at, "subresources", "scale"))
        if not legacy and release.minor >= _SELECTABLE_SINCE and (fields := as_list(holder.get("selectableFields"))):
            yield from _check_selectable(fields, (*at, "selectableFields"), holder["schema"]["openAPIV3Schema"])


def _check_sharing(spec: dict[str, Any], versions: list[Any]) -> Iterator[Refusal]:
    """v1beta1 gives these either once for all versions, or for each when they differ."""
    for own, shared in _SHARED_IN_LEGACY.items():
        values = [version.get(own) for version in versions]
        if any(values) and spec.get(shared):
            yield invalid(("spec", shared), f"may not be set when a version has its own {own}", "Keep one of the two.")
        elif any(values) and all(value == values[0] for value in values):
            yield invalid(("spec", "versions"), f"may not all have the same {own}", f"Give it once, as spec.{shared}.")


def _check_column(column: dict[str, Any], at: FieldPath, path_field: str) -> Iterator[Refusal]:
    if column.get("name") in (None, ""):
        yield invalid((*at, "name"), "is required", "Give the column a heading.")
    if column.get("type") not in _COLUMN_TYPES:
        yield invalid((*at, "type"), f"must be {listing(_COLUMN_TYPES)}", "Use string for any other value.")
    if as_text(column.get("format")) not in ("", *_COLUMN_FORMATS):
        yield invalid((*at, "format"), f"must be {listing(_COLUMN_FORMATS)}", "Use one of them, or remove it.")
    if not as_text(column.get(path_field)).startswith("."):
        yield invalid((*at, path_field), "must be a path that starts with a dot", "Write it as .spec.replicas is.")


def _check_scale(scale: dict[str, Any], at: FieldPath) -> Iterator[Refusal]:
    for field, starts in _SCALE_PATHS.items():
        path = as_text(scale.get(field))
        if (path or field != "labelSelectorPath") and not path.startswith(starts):
            under = listing(start.rstrip(".") for start in starts)
            yield invalid((*at, field), f"must be a path under {under}", f"Start it with `{starts[-1]}`.")


def _check_selectable(fields: list[Any], at: FieldPath, schema: RawSchema) -> Iterator[Refusal]:
    seen = set()
    for index, field in enumerate(fields):
        place, path = (*at, index, "jsonPath"), as_text(as_object(field).get("jsonPath"))
        found = schema_at(path, schema, brackets=False) if path else None
        if found is None:
            yield invalid(place, "must name a field of the schema", "Write it as .spec.color is, with no brackets.")
            continue
        if path.split(".")[1] == "metadata":
            yield invalid(place, "may not point into metadata", "Remove it: name and namespace are always selectable.")
        elif found.get("type") not in ("string", "boolean", "integer"):
            yield invalid(place, "must name a string, a boolean or an integer", "Choose such a field.")
        elif path in seen:
            yield invalid(place, "repeats a selectable field", "Remove it.")
        seen.add(path)
    if len(seen) > _MOST_SELECTABLE:
        yield invalid(at, f"may have at most {_MOST_SELECTABLE} fields, not {len(seen)}", "Remove some.")
