"""Validation of a pruned and defaulted value against its OpenAPI schema."""

from typing import Any

from crdgate.admission.keywords import check_keywords, is_whole
from crdgate.admission.messages import JSON_TYPES, wrong_type
from crdgate.admission.outcome import Refusal
from crdgate.admission.ratchet import Pair, Part
from crdgate.core.findings import FieldPath, format_path
from crdgate.core.kube_version import KubeVersion
from crdgate.core.words import listing
from crdgate.schemas.formats import NUMBERS_SINCE, format_checker
from crdgate.schemas.model import Schema


def validate(value: Any, schema: Schema, kube_version: KubeVersion, path: FieldPath = ()) -> list[Refusal]:
    validator = SchemaValidator(kube_version.minor)
    validator.check(value, schema, path, None)
    return validator.refusals


class SchemaValidator:
    """Validates a value in one walk, and collects the parts that later steps need so that they need not walk again."""

    __slots__ = ("minor", "parts", "refusals")

    def __init__(self, minor: int) -> None:
        self.minor = minor
        self.refusals: list[Refusal] = []
        self.parts: list[Part] = []

    def check(self, value: Any, schema: Schema, path: FieldPath, pair: Pair | None) -> None:
        """Validates `value`. On an update that ratchets, `pair` links it to the stored value."""
        before = len(self.refusals)
        self._check(value, schema, path, pair)
        if pair is not None and len(self.refusals) > before and pair.unchanged:
            for refusal in self.refusals[before:]:
                refusal.ratcheted = True

    def fits_branches(self, value: Any, schema: Schema) -> bool:
        self._check_branches(value, schema, ())
        return not self.refusals

    def _check(self, value: Any, schema: Schema, path: FieldPath, pair: Pair | None) -> None:
        kind, refusals = type(value), self.refusals
        before = len(refusals)
        if schema.is_special:
            self.parts.append((path, value, schema))
        if JSON_TYPES[kind] != schema.type and not _has_type(value, schema, self.minor):
            wanted = schema.type or ("int-or-string" if schema.int_or_string else "string")
            refusals.append(Refusal(path, *wrong_type(wanted, value), blocks_rules=True))
            return  # one cause, one finding
        if schema.constrained:
            refusals += check_keywords(value, schema.raw, path, self.minor)
        if schema.branches and value is not None:
            self._check_branches(value, schema, path)

        if kind is dict:
            self._check_fields(value, schema, path, pair)
        elif kind is list and schema.items is not None:
            for index, item in enumerate(value):
                self.check(item, schema.items, (*path, index), pair and pair.child(index))
        elif (kind is str or kind is int) and len(refusals) == before:
            schema.accept(value, self.minor)

    def _check_fields(self, value: dict[str, Any], schema: Schema, path: FieldPath, pair: Pair | None) -> None:
        for name in schema.required:
            if name not in value:
                advice = f"Add `{name}` to {format_path(path) or 'the object'}."
                self.refusals.append(Refusal((*path, name), "is required", advice, blocks_rules=True, missing=True))
        properties, additional, minor = schema.properties, schema.additional, self.minor
        for name, item in value.items():
            child = properties[name] or additional
            if child is None:
                if schema.is_map and schema.raw["additionalProperties"] is False:
                    self.refusals.append(Refusal(path, f"may not have the field `{name}`", f"Remove `{name}`."))
            elif (type(item) is str or type(item) is int) and (item, minor) in child.accepted:
                continue
            elif pair is None or (not path and name in ("apiVersion", "kind")):
                self._check(item, child, (*path, name), None)
            else:
                self.check(item, child, (*path, name), pair.child(name))

    def _check_branches(self, value: Any, schema: Schema, path: FieldPath) -> None:
        """Nothing ratchets inside a branch: its errors pass only if the whole value is as it was stored."""
        for keyword, branches in schema.branches.items():
            validators = [SchemaValidator(self.minor) for _ in branches]
            for branch, validator in zip(branches, validators, strict=True):
                validator._check(value, branch, path, None)
            failed = [validator.refusals for validator in validators if validator.refusals]
            passed = len(branches) - len(failed)
            if keyword == "allOf":
                self.refusals += [refusal for validator in validators for refusal in validator.refusals]
            elif keyword == "not":
                if passed:
                    self.refusals.append(_forbidden_form(branches[0], path))
            elif not passed:
                self.refusals.append(_no_form_fits(failed, path))
            elif keyword == "oneOf" and passed > 1:
                self.refusals.append(_several_forms_fit(branches, path))


def _has_type(value: Any, schema: Schema, minor: int) -> bool:
    kind, wanted = type(value), schema.type
    if value is None:
        return schema.nullable or not (wanted or schema.int_or_string)
    if wanted == "number":
        return kind is int
    if wanted == "integer" or schema.int_or_string:
        # Go's test allows for rounding, but the range check after it takes only a true integer.
        if kind is float:
            return is_whole(value) and (schema.int_or_string or value.is_integer())
        return kind is int or (kind is str and schema.int_or_string)
    if wanted not in ("", "string") and minor >= NUMBERS_SINCE:  # from then on, a format counts only for its own type
        return False
    if (name := schema.raw.get("format")) and format_checker(name, minor):
        return kind is str or kind is list  # the server skips the type test for both when a format is set
    return not wanted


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
