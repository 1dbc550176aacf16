"""Validation of a pruned and defaulted value against its OpenAPI schema."""

from typing import Any

from crdgate.admission.keywords import check_keywords, is_whole
from crdgate.admission.outcome import Refusal
from crdgate.admission.ratchet import Pair
from crdgate.admission.words import JSON_TYPES, listing, wrong_type
from crdgate.findings import FieldPath, format_path
from crdgate.schemas.formats import format_checker
from crdgate.schemas.model import Schema
from crdgate.schemas.release import Release


def validate(
    value: Any, schema: Schema, release: Release, path: FieldPath = (), pair: Pair | None = None
) -> list[Refusal]:
    """`pair` joins the value with the stored one, on an update that ratchets."""
    found: list[Refusal] = []
    _validate_paired(value, schema, path, pair, release.minor, found)
    return found


def _validate_paired(
    value: Any, schema: Schema, path: FieldPath, pair: Pair | None, minor: int, found: list[Refusal]
) -> None:
    before = len(found)
    _validate(value, schema, path, pair, minor, found)
    if pair is not None and len(found) > before and pair.unchanged:
        for refusal in found[before:]:
            refusal.ratcheted = True


def _validate(value: Any, schema: Schema, path: FieldPath, pair: Pair | None, minor: int, found: list[Refusal]) -> None:
    kind = type(value)
    if JSON_TYPES[kind] != schema.type and not _has_type(value, schema, minor):
        wanted = schema.type or ("an integer or a string" if schema.int_or_string else "string")
        found.append(Refusal(path, *wrong_type(wanted, value), blocks_rules=True))
        if kind is not dict and kind is not list:
            return  # one cause, one finding
    if schema.constrained:
        found += check_keywords(value, schema.raw, path, minor)
    if schema.branches and value is not None:
        _check_branches(value, schema, path, pair, minor, found)

    if kind is dict:
        for name in schema.required:
            if name not in value:
                advice = f"Add `{name}` to {format_path(path) or 'the object'}."
                found.append(Refusal((*path, name), "is required", advice, blocks_rules=True))
        properties, additional = schema.properties, schema.additional
        for name, item in value.items():
            child = properties[name] or additional
            if child is None:
                if schema.is_map and schema.raw["additionalProperties"] is False:
                    found.append(Refusal(path, f"may not have the field `{name}`", f"Remove `{name}`."))
            elif pair is None or (not path and name in ("apiVersion", "kind")):
                _validate(item, child, (*path, name), None, minor, found)
            else:
                _validate_paired(item, child, (*path, name), pair.child(name), minor, found)
    elif kind is list and schema.items is not None:
        for index, item in enumerate(value):
            _validate_paired(item, schema.items, (*path, index), pair and pair.child(index), minor, found)


def _has_type(value: Any, schema: Schema, minor: int) -> bool:
    kind, wanted = type(value), schema.type
    if value is None:
        return schema.nullable or not (wanted or schema.int_or_string)
    if wanted == "number":
        return kind is int
    if wanted == "integer" or schema.int_or_string:
        # Go's test forgives rounding, but the range check after it takes only a true integer.
        return (
            kind is int or (kind is str and schema.int_or_string) or (kind is float and _passes_as_int(value, schema))
        )
    if (name := schema.raw.get("format")) and format_checker(name, minor):
        return kind is str or kind is list  # the server skips the type test for both when a format is set
    return not wanted


def _passes_as_int(value: float, schema: Schema) -> bool:
    return is_whole(value) and (schema.int_or_string or value.is_integer())


def _check_branches(
    value: Any, schema: Schema, path: FieldPath, pair: Pair | None, minor: int, found: list[Refusal]
) -> None:
    for keyword, branches in schema.branches.items():
        results: list[list[Refusal]] = [[] for _ in branches]
        for branch, result in zip(branches, results, strict=True):
            _validate(value, branch, path, pair, minor, result)
        failed = [live for result in results if (live := [refusal for refusal in result if not refusal.ratcheted])]
        passed = len(branches) - len(failed)
        if keyword == "allOf":
            found += [refusal for result in results for refusal in result]
        elif keyword == "not":
            if passed:
                found.append(_forbidden_form(branches[0], path))
        elif not passed:
            found.append(_no_form_fits(failed, path))
        elif keyword == "oneOf" and passed > 1:
            found.append(_several_forms_fit(branches, path))


def _no_form_fits(failed: list[list[Refusal]], path: FieldPath) -> Refusal:
    reasons = dict.fromkeys(refusals[0].cause for refusals in failed)
    # The server adds the errors of the branch that came closest, and they decide whether rules run.
    blocks = any(refusal.blocks_rules for refusal in min(failed, key=len))
    complaint = f"fits none of its allowed forms (either {listing(reasons, most=4)})"
    return Refusal(path, complaint, "Change it to fit one of them.", blocks_rules=blocks)


def _several_forms_fit(branches: list[Schema], path: FieldPath) -> Refusal:
    if all(branch.required for branch in branches):
        forms = listing(" with ".join(f"`{name}`" for name in branch.required) for branch in branches)
        return Refusal(path, f"must set only one of {forms}", "Keep one and remove the others.")
    return Refusal(path, "fits several forms, of which only one may apply", "Remove the fields of all but one form.")


def _forbidden_form(form: Schema, path: FieldPath) -> Refusal:
    if form.raw.keys() == {"required"}:
        names = listing((f"`{name}`" for name in form.required), "and")
        return Refusal(path, f"may not set {names}{' together' if len(form.required) > 1 else ''}", "Remove it.")
    return Refusal(path, "has a form that its schema forbids", "See the `not` clause for this field in the CRD.")
