"""A short cut for the usual case: the creation of a custom resource with which nothing is wrong.

One walk prunes, defaults and validates, and builds no paths. It can only say yes: at the first doubt the server's
steps run one by one, and say what is wrong. A property test holds the two to the same answers.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from math import inf
from typing import TYPE_CHECKING, Any

from crdgate.admission.default import apply_defaults, default_of
from crdgate.admission.keywords import check_keywords
from crdgate.admission.list_types import check_list_types, surely_unique
from crdgate.admission.metadata import check_identity, check_metadata, decode_metadata, plain_metadata
from crdgate.admission.outcome import Dropped, Outcome
from crdgate.admission.prune import copy_json, prune_value
from crdgate.admission.scale import check_scale
from crdgate.admission.validate import SchemaValidator
from crdgate.core.kube_version import KubeVersion
from crdgate.core.syntax import names
from crdgate.core.syntax.patterns import compile_pattern
from crdgate.schemas.crd import Crd, CrdVersion
from crdgate.schemas.model import Schema

if TYPE_CHECKING:
    from crdgate.admission.rules import RuleSet

Due = list[tuple["RuleSet", Any]]  # the rules that are yet to run, each with its value
Step = Callable[[Any, Due], Any]  # gives what the server stores for a value, or raises _Doubt
Field = tuple[type | None, Step]  # the type of which it takes any value, if there is one, and the step for the rest

_RARE_KEYWORDS = frozenset(("exclusiveMinimum", "exclusiveMaximum", "multipleOf", "enum"))


class _Doubt(Exception):
    pass


def stored_if_valid(
    manifest: dict[str, Any], crd: Crd, version: CrdVersion, kube_version: KubeVersion
) -> dict[str, Any] | None:
    """The stored object, if the server surely takes the manifest and drops nothing of it."""
    if not crd.prunes or "metadata" not in manifest:
        return None
    due: Due = []
    try:
        stored: dict[str, Any] = _resource_step(version, crd.namespaced, kube_version.minor)(manifest, due)
    except _Doubt:
        return None
    if version.scale and any(check_scale(stored, version.scale)):
        return None
    return stored if not due or _rules().surely_hold(due) else None


@lru_cache(maxsize=1)
def _rules() -> Any:
    from crdgate.admission import rules  # CEL is slow to import, and many CRDs have no rules

    return rules


@lru_cache(maxsize=1024)
def _resource_step(version: CrdVersion, namespaced: bool, minor: int) -> Step:
    schema = version.schema
    if schema.type != "object" or schema.is_map:
        return _doubt
    preset: dict[str, Step] = {name: _as_it_is for name in ("apiVersion", "kind") if schema.child(name) is None}
    preset["metadata"] = _metadata_step(schema.child("metadata"), namespaced, minor)
    step = _object_step(schema, minor, preset, "status" if version.has_status else None)
    return _with_last_checks(step, schema, minor, is_root=True)


def _step(schema: Schema, minor: int) -> Step:
    if schema.embedded:
        return _doubt
    if schema.preserves_unknown:
        return partial(_step_by_step, schema, minor)
    if schema.type == "object":
        step = _object_step(schema, minor, {}, None)
    elif schema.type == "array" and schema.items is not None:
        step = _list_step(schema, schema.items, minor)
    elif schema.type == "string" and not schema.raw.get("format"):
        step = _string_step(schema)
    elif schema.type == "integer" and _RARE_KEYWORDS.isdisjoint(schema.raw):
        step = _integer_step(schema)
    else:
        return partial(_step_by_step, schema, minor)
    return _with_last_checks(step, schema, minor, is_root=False)


def _with_last_checks(step: Step, schema: Schema, minor: int, is_root: bool) -> Step:
    rules = _creation_rules(schema, minor, is_root)
    if rules is None and not schema.branches:
        return step

    def checked(value: Any, due: Due) -> Any:
        value = step(value, due)
        if schema.branches and not SchemaValidator(minor).fits_branches(value, schema):
            raise _Doubt
        if rules is not None:
            due.append((rules, value))
        return value

    return checked


def _creation_rules(schema: Schema, minor: int, is_root: bool) -> RuleSet | None:
    if not schema.rules or not KubeVersion(minor).runs_cel:
        return None
    found: RuleSet = _rules().rule_set(schema, minor, is_root, False)
    return found if found.rules else None


def _object_step(schema: Schema, minor: int, preset: dict[str, Step], unwritten: str | None) -> Step:
    # It grows as fields are met, since an object sets few of those that its schema declares.
    fields: dict[str | None, Field] = {name: (None, step) for name, step in preset.items()}
    defaults = [(name, _Default(schema.properties[name], minor)) for name in schema.defaulted if name != unwritten]
    required, constrained, declared = schema.required, schema.constrained, schema.properties.declared

    def field(name: str) -> Field:
        key = name if name in declared else None  # the values of a map share one
        if key not in fields:
            fields[key] = _field(schema.child(name), minor)
        return fields[key]

    def step(value: Any, due: Due) -> Any:
        if type(value) is not dict:
            raise _Doubt
        stored = value.copy()
        for name, item in value.items():
            free, field_step = fields.get(name) or field(name)
            if type(item) is not free:
                stored[name] = field_step(item, due)
        for name, default in defaults:
            if name not in stored:
                stored[name] = default.take(due)
        if unwritten:
            stored.pop(unwritten, None)
        for name in required:
            if name not in stored:
                raise _Doubt
        if constrained and any(check_keywords(stored, schema.raw, (), minor)):
            raise _Doubt
        return stored

    return step


def _field(schema: Schema | None, minor: int) -> Field:
    if schema is None:
        return None, _doubt
    is_free = not (schema.constrained or schema.branches or schema.is_special)
    return schema.plain_type if is_free else None, _step(schema, minor)


def _list_step(schema: Schema, items: Schema, minor: int) -> Step:
    least, most = _bounds(schema, "minItems", "maxItems")
    if schema.raw.get("enum"):
        return partial(_step_by_step, schema, minor)
    item_step, is_atomic = _step(items, minor), schema.list_type == "atomic"

    def step(value: Any, due: Due) -> Any:
        if type(value) is not list or not least <= len(value) <= most:
            raise _Doubt
        stored = []
        for item in value:
            stored.append(item_step(item, due))
        if not (is_atomic or len(stored) < 2 or surely_unique(stored, schema)):
            raise _Doubt
        return stored

    return step


def _string_step(schema: Schema) -> Step:
    least, most = _bounds(schema, "minLength", "maxLength")
    allowed, pattern = schema.raw.get("enum"), schema.raw.get("pattern")
    matches = compile_pattern(pattern) if pattern else None

    def step(value: Any, _: Due) -> Any:
        if type(value) is not str or not least <= len(value) <= most:
            raise _Doubt
        if (allowed and value not in allowed) or (matches and not matches(value)):
            raise _Doubt
        return value

    return step


def _integer_step(schema: Schema) -> Step:
    least, most = _bounds(schema, "minimum", "maximum")

    def step(value: Any, _: Due) -> Any:
        if type(value) is not int or not least <= value <= most:
            raise _Doubt
        return value

    return step


def _bounds(schema: Schema, lower: str, upper: str) -> tuple[float, float]:
    least, most = schema.raw.get(lower), schema.raw.get(upper)
    return -inf if least is None else int(least), inf if most is None else int(most)


def _metadata_step(schema: Schema | None, namespaced: bool, minor: int) -> Step:
    if schema is not None and schema.raw.keys() <= {"type", "description"} and schema.type == "object":
        schema = None

    def step(value: Any, due: Due) -> Any:
        if (metadata := plain_metadata(value)) is None:
            outcome = Outcome({"metadata": value})
            decode_metadata(outcome.stored, (), outcome)
            if outcome.refusals or outcome.dropped or value is None:
                raise _Doubt
            metadata = outcome.stored["metadata"]
        for _ in check_identity(metadata, names.dns_subdomain, namespaced):
            raise _Doubt
        for _ in check_metadata(metadata):
            raise _Doubt
        return _validated(metadata, schema, minor, due) if schema else metadata

    return step


class _Default:
    """A field's default, which is validated once."""

    __slots__ = ("_due", "_minor", "_schema", "_value")

    def __init__(self, schema: Schema | None, minor: int) -> None:
        assert schema is not None
        self._schema, self._minor = schema, minor
        self._value: Any = None
        self._due: Due = []

    def take(self, due: Due) -> Any:
        if self._value is None:
            value, found = default_of(self._schema), Due()
            apply_defaults(value, self._schema)
            _validated(value, self._schema, self._minor, found)
            self._due, self._value = found, value
        due += self._due
        return self._value if type(self._value) is str else copy_json(self._value)


def _step_by_step(schema: Schema, minor: int, value: Any, due: Due) -> Any:
    """For the nodes that are too rare to have a step of their own."""
    if (type(value) is str or type(value) is int) and (value, minor) in schema.accepted:
        return value
    dropped: list[Dropped] = []
    stored = prune_value(value, schema, (), dropped)
    if dropped or value is None:
        raise _Doubt
    apply_defaults(stored, schema)
    return _validated(stored, schema, minor, due)


def _validated(value: Any, schema: Schema, minor: int, due: Due) -> Any:
    validation = SchemaValidator(minor)
    validation.check(value, schema, (), None)
    if validation.refusals or (validation.parts and any(check_list_types(validation.parts))):
        raise _Doubt
    for _, part, node in validation.parts:
        if node.embedded:
            raise _Doubt
        if part is not None and (rules := _creation_rules(node, minor, is_root=False)):
            due.append((rules, part))
    return value


def _as_it_is(value: Any, _: Due) -> Any:
    return copy_json(value)


def _doubt(value: Any, due: Due) -> Any:
    raise _Doubt
