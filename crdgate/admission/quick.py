"""The fast path for the usual case: the creation of a valid custom resource.

One walk prunes, defaults and validates, and builds no paths. It can only accept: on anything else it gives up, and
`admit_in_steps` reports what is wrong. A property test checks that the two agree.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from math import inf
from typing import TYPE_CHECKING, Any

from crdgate.admission.default import apply_defaults, default_of
from crdgate.admission.keywords import check_keywords, check_range
from crdgate.admission.list_types import check_list_types, has_unique_items
from crdgate.admission.metadata import check_identity, check_metadata, decode_metadata, plain_metadata
from crdgate.admission.outcome import Dropped, Outcome
from crdgate.admission.prune import copy_json, prune_value
from crdgate.admission.scale import check_scale
from crdgate.admission.validate import SchemaValidator
from crdgate.core.kube_version import KubeVersion
from crdgate.core.syntax import names
from crdgate.core.syntax.patterns import compile_pattern
from crdgate.schemas.crd import Crd, CrdVersion
from crdgate.schemas.formats import number_range
from crdgate.schemas.model import Schema

if TYPE_CHECKING:
    from crdgate.admission.rules import RuleSet

PendingRules = list[tuple["RuleSet", Any]]  # the CEL rules that are yet to run, each with its value
Step = Callable[[Any, PendingRules], Any]  # returns the value as stored, or raises _NeedsFullAdmission
FieldStep = tuple[type | None, Step]  # the type whose values need no check, if any, and the step for other values

_RARE_KEYWORDS = frozenset(("exclusiveMinimum", "exclusiveMaximum", "multipleOf", "enum"))


class _NeedsFullAdmission(Exception):
    pass


def stored_if_valid(
    manifest: dict[str, Any], crd: Crd, version: CrdVersion, kube_version: KubeVersion
) -> dict[str, Any] | None:
    """Returns the stored object if the server certainly accepts the manifest and prunes nothing. Otherwise None."""
    if not crd.prunes or "metadata" not in manifest:
        return None
    pending: PendingRules = []
    try:
        stored: dict[str, Any] = _resource_step(version, crd.namespaced, kube_version.minor)(manifest, pending)
    except _NeedsFullAdmission:
        return None
    if version.scale and any(check_scale(stored, version.scale)):
        return None
    return stored if not pending or _rules().rules_pass(pending) else None


@lru_cache(maxsize=1)
def _rules() -> Any:
    from crdgate.admission import rules  # CEL is slow to import, and many CRDs have no rules

    return rules


@lru_cache(maxsize=1024)
def _resource_step(version: CrdVersion, namespaced: bool, minor: int) -> Step:
    schema = version.schema
    if schema.type != "object" or schema.is_map:
        return _give_up
    preset: dict[str, Step] = {name: _copy for name in ("apiVersion", "kind") if schema.child(name) is None}
    preset["metadata"] = _metadata_step(schema.child("metadata"), namespaced, minor)
    step = _object_step(schema, minor, preset, "status" if version.has_status else None)
    return _with_branches_and_rules(step, schema, minor, is_root=True)


def _step(schema: Schema, minor: int) -> Step:
    if schema.embedded:
        return _give_up
    if schema.preserves_unknown:
        return partial(_general_step, schema, minor)
    if schema.type == "object":
        step = _object_step(schema, minor, {}, None)
    elif schema.type == "array" and schema.items is not None:
        step = _list_step(schema, schema.items, minor)
    elif schema.type == "string" and not schema.raw.get("format"):
        step = _string_step(schema)
    elif schema.type == "integer" and _RARE_KEYWORDS.isdisjoint(schema.raw):
        step = _integer_step(schema, minor)
    else:
        return partial(_general_step, schema, minor)
    return _with_branches_and_rules(step, schema, minor, is_root=False)


def _with_branches_and_rules(step: Step, schema: Schema, minor: int, is_root: bool) -> Step:
    rules = _creation_rules(schema, minor, is_root)
    if rules is None and not schema.branches:
        return step

    def checked(value: Any, pending: PendingRules) -> Any:
        value = step(value, pending)
        if schema.branches and not SchemaValidator(minor).fits_branches(value, schema):
            raise _NeedsFullAdmission
        if rules is not None:
            pending.append((rules, value))
        return value

    return checked


def _creation_rules(schema: Schema, minor: int, is_root: bool) -> RuleSet | None:
    if not schema.rules or not KubeVersion(minor).runs_cel:
        return None
    found: RuleSet = _rules().rule_set(schema, minor, is_root, False)
    return found if found.rules else None


def _object_step(schema: Schema, minor: int, preset: dict[str, Step], ignored_field: str | None) -> Step:
    # Filled as fields are met, since an object sets few of those that its schema declares.
    fields: dict[str | None, FieldStep] = {name: (None, step) for name, step in preset.items()}
    defaults = [(name, _Default(schema.properties[name], minor)) for name in schema.defaulted if name != ignored_field]
    required, constrained, declared = schema.required, schema.constrained, schema.properties.declared

    def field(name: str) -> FieldStep:
        key = name if name in declared else None  # the values of a map share one
        if key not in fields:
            fields[key] = _field(schema.child(name), minor)
        return fields[key]

    def step(value: Any, pending: PendingRules) -> Any:
        if type(value) is not dict:
            raise _NeedsFullAdmission
        stored = value.copy()
        for name, item in value.items():
            plain_type, field_step = fields.get(name) or field(name)
            if type(item) is not plain_type:
                stored[name] = field_step(item, pending)
        for name, default in defaults:
            if name not in stored:
                stored[name] = default.take(pending)
        if ignored_field:
            stored.pop(ignored_field, None)
        for name in required:
            if name not in stored:
                raise _NeedsFullAdmission
        if constrained and any(check_keywords(stored, schema.raw, (), minor)):
            raise _NeedsFullAdmission
        return stored

    return step


def _field(schema: Schema | None, minor: int) -> FieldStep:
    if schema is None:
        return None, _give_up
    is_plain = not (schema.constrained or schema.branches or schema.is_special)
    return schema.plain_type if is_plain else None, _step(schema, minor)


def _list_step(schema: Schema, items: Schema, minor: int) -> Step:
    least, most = _bounds(schema, "minItems", "maxItems")
    if schema.raw.get("enum"):
        return partial(_general_step, schema, minor)
    item_step, is_atomic = _step(items, minor), schema.list_type == "atomic"

    def step(value: Any, pending: PendingRules) -> Any:
        if type(value) is not list or not least <= len(value) <= most:
            raise _NeedsFullAdmission
        stored = []
        for item in value:
            stored.append(item_step(item, pending))
        if not (is_atomic or len(stored) < 2 or has_unique_items(stored, schema)):
            raise _NeedsFullAdmission
        return stored

    return step


def _string_step(schema: Schema) -> Step:
    least, most = _bounds(schema, "minLength", "maxLength")
    allowed, pattern = schema.raw.get("enum"), schema.raw.get("pattern")
    matches = compile_pattern(pattern) if pattern else None

    def step(value: Any, _: PendingRules) -> Any:
        if type(value) is not str or not least <= len(value) <= most:
            raise _NeedsFullAdmission
        if (allowed and value not in allowed) or (matches and not matches(value)):
            raise _NeedsFullAdmission
        return value

    return step


def _integer_step(schema: Schema, minor: int) -> Step:
    if any(check_range(0, schema.raw, (), minor)):
        return _give_up
    least, most = _bounds(schema, "minimum", "maximum")
    if limits := number_range(schema.raw, minor):
        least, most = max(least, limits[0]), min(most, limits[1])

    def step(value: Any, _: PendingRules) -> Any:
        if type(value) is not int or not least <= value <= most:
            raise _NeedsFullAdmission
        return value

    return step


def _bounds(schema: Schema, lower: str, upper: str) -> tuple[float, float]:
    least, most = schema.raw.get(lower), schema.raw.get(upper)
    return -inf if least is None else int(least), inf if most is None else int(most)


def _metadata_step(schema: Schema | None, namespaced: bool, minor: int) -> Step:
    if schema is not None and schema.raw.keys() <= {"type", "description"} and schema.type == "object":
        schema = None

    def step(value: Any, pending: PendingRules) -> Any:
        if (metadata := plain_metadata(value)) is None:
            outcome = Outcome({"metadata": value})
            decode_metadata(outcome.stored, (), outcome)
            if outcome.refusals or outcome.dropped or value is None:
                raise _NeedsFullAdmission
            metadata = outcome.stored["metadata"]
        for _ in check_identity(metadata, names.dns_subdomain, namespaced):
            raise _NeedsFullAdmission
        for _ in check_metadata(metadata):
            raise _NeedsFullAdmission
        return _validated(metadata, schema, minor, pending) if schema else metadata

    return step


class _Default:
    """A field's default, which is validated once."""

    __slots__ = ("_minor", "_pending", "_schema", "_value")

    def __init__(self, schema: Schema | None, minor: int) -> None:
        assert schema is not None
        self._schema, self._minor = schema, minor
        self._value: Any = None
        self._pending: PendingRules = []

    def take(self, pending: PendingRules) -> Any:
        if self._value is None:
            value, found = default_of(self._schema), PendingRules()
            apply_defaults(value, self._schema)
            _validated(value, self._schema, self._minor, found)
            self._pending, self._value = found, value
        pending += self._pending
        return self._value if type(self._value) is str else copy_json(self._value)


def _general_step(schema: Schema, minor: int, value: Any, pending: PendingRules) -> Any:
    """Runs the ordinary steps on a node that is too rare to have a fast step of its own."""
    if (type(value) is str or type(value) is int) and (value, minor) in schema.accepted:
        return value
    dropped: list[Dropped] = []
    stored = prune_value(value, schema, (), dropped)
    if dropped or value is None:
        raise _NeedsFullAdmission
    apply_defaults(stored, schema)
    return _validated(stored, schema, minor, pending)


def _validated(value: Any, schema: Schema, minor: int, pending: PendingRules) -> Any:
    validator = SchemaValidator(minor)
    validator.check(value, schema, (), None)
    if validator.refusals or (validator.parts and any(check_list_types(validator.parts))):
        raise _NeedsFullAdmission
    for _, part, node in validator.parts:
        if node.embedded:
            raise _NeedsFullAdmission
        if part is not None and (rules := _creation_rules(node, minor, is_root=False)):
            pending.append((rules, part))
    return value


def _copy(value: Any, _: PendingRules) -> Any:
    return copy_json(value)


def _give_up(value: Any, pending: PendingRules) -> Any:
    raise _NeedsFullAdmission
