"""Evaluates a CRD's `x-kubernetes-validations` on an object, as the server does."""

import marshal
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from crdgate.admission.cel_values import converter, untyped
from crdgate.admission.outcome import UNRESOLVED, Refusal
from crdgate.admission.ratchet import Pair, Part, items_by_key, list_key
from crdgate.cel import Budget, CelCompileError, CelError, CostExceeded, Program, TooMuchWork, compile_expression
from crdgate.cel.values import NONE, Optional
from crdgate.core.findings import FieldPath
from crdgate.core.kube_version import KubeVersion
from crdgate.core.syntax.patterns import compiled
from crdgate.schemas.model import Schema

_VARIABLES = frozenset(("self", "oldSelf"))
_LONGEST_MESSAGE = 5 * 1024
_CACHE_SIZE, _MAX_CACHED_BYTES = 8192, 2048
_SMALL_BUDGET = 100_000
_VERBS = {
    "FieldValueRequired": "is required by",
    "FieldValueForbidden": "is forbidden by",
    "FieldValueDuplicate": "is a duplicate by",
}
_FIELD_STEP = r"\.([^.\[\]]+)|\['((?:\\.|[^\\'])*)'\]"
_FIELD_ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


class _ValidationRule:
    __slots__ = ("compile_error", "is_transition", "optional_old", "program", "raw", "source")

    def __init__(self, raw: dict[str, Any], kube_version: KubeVersion) -> None:
        self.raw, self.source = raw, raw["rule"]
        self.program: Program | None = None
        self.compile_error = ""
        try:
            self.program = compile_expression(self.source, _VARIABLES, kube_version.minor, typed=True)
        except CelCompileError as error:
            self.compile_error = str(error)
        self.is_transition = self.program is not None and "oldSelf" in self.program.variables_used
        self.optional_old = bool(raw.get("optionalOldSelf")) and kube_version.ratchets  # one feature gate holds both

    def refusal(self, path: FieldPath, complaint: str, rule: str = "admission.cel") -> Refusal:
        return Refusal(path, complaint, f"The rule is: {' '.join(self.source.split())}", rule=rule)


class RuleSet:
    """The compiled rules of one schema node that apply to a creation, or to an update."""

    __slots__ = ("convert", "needs_old", "rules")

    def __init__(self, schema: Schema, minor: int, is_root: bool, is_update: bool) -> None:
        rules = [_ValidationRule(raw, KubeVersion(minor)) for raw in schema.rules if (raw.get("rule") or "").strip()]
        self.rules = [rule for rule in rules if is_update or rule.optional_old or not rule.is_transition]
        self.needs_old = is_update and any(rule.is_transition for rule in rules)
        self.convert = converter(schema, is_root, is_update) if self.rules else None


rule_set = lru_cache(maxsize=8192)(RuleSet)
# A cache of the values that passed, with their rough cost. The same values recur throughout a repository.
_passed: dict[tuple[RuleSet, bytes], int] = {}


def check_rules(
    resource: dict[str, Any],
    schema: Schema,
    parts: Iterable[Part],
    old: dict[str, Any] | None,
    pair: Pair | None,
    kube_version: KubeVersion,
) -> list[Refusal]:
    """Runs the rules of each part. `pair` is None on a creation, and if the Kubernetes version does not ratchet."""
    if not kube_version.runs_cel:
        return []
    evaluator = _RuleEvaluator(resource, schema, old, pair, kube_version.minor)
    try:
        for path, value, node in parts:
            if node.rules and value is not None:
                evaluator.check(path, value, node)
    except CostExceeded:
        pass  # it is among the refusals, and the server runs no further rule
    return evaluator.refusals


def rules_pass(pending: list[tuple[RuleSet, Any]]) -> bool:
    """Whether a new object's values pass their rules, at a cost so low that the order cannot matter."""
    budget = Budget()
    budget.left = _SMALL_BUDGET
    allowance = budget.allowance
    try:
        for rules, value in pending:
            key = rules, marshal.dumps((value, None), 2)
            if (cost := _passed.get(key)) is not None:
                allowance.left -= cost
                continue
            before = allowance.left + budget.left
            bindings = {"self": value if rules.convert is None else rules.convert(value), "oldSelf": NONE}
            for rule in rules.rules:
                if rule.program is None or rule.program.evaluate(bindings, budget) is not True:
                    return False
            _cache_pass(key, before - allowance.left - budget.left)
    except (CelError, TooMuchWork, CostExceeded):
        return False
    return allowance.left > 0


def _cache_pass(key: tuple[RuleSet, bytes], cost: int) -> None:
    if len(key[1]) <= _MAX_CACHED_BYTES:
        if len(_passed) >= _CACHE_SIZE:
            _passed.clear()
        _passed[key] = cost


class _RuleEvaluator:
    def __init__(self, resource: Any, schema: Schema, old: Any, pair: Pair | None, minor: int) -> None:
        self.resource, self.schema, self.old, self.pair, self.minor = resource, schema, old, pair, minor
        self.budget = Budget()
        self.refusals: list[Refusal] = []
        self._unresolved: set[str] = set()
        self._old_items: dict[FieldPath, dict[Any, Any]] = {}

    def check(self, path: FieldPath, value: Any, schema: Schema) -> None:
        rules = rule_set(schema, self.minor, not path, self.old is not None)
        if not rules.rules:
            return
        old = self._old_value(path) if rules.needs_old else None
        key = rules, marshal.dumps((value, old), 2)  # quick, and tells 1 from 1.0 and true
        budget, allowance = self.budget, self.budget.allowance
        if (cost := _passed.get(key)) is not None and cost < allowance.left:
            allowance.left -= cost
            return
        before, count = allowance.left + budget.left, len(self.refusals)
        self._evaluate(rules, path, value, old)
        if len(self.refusals) == count and not self._unresolved:
            _cache_pass(key, before - allowance.left - budget.left)

    def _evaluate(self, rules: RuleSet, path: FieldPath, value: Any, old: Any) -> None:
        convert = rules.convert
        bindings = {"self": value if convert is None else convert(value)}
        if old is not None:
            bindings["oldSelf"] = old if convert is None else convert(old)
        for rule in rules.rules:
            given = bindings
            if rule.is_transition:
                if rule.optional_old:
                    given = {**bindings, "oldSelf": NONE if old is None else _optional(old, bindings["oldSelf"])}
                elif "oldSelf" not in bindings:
                    continue
            if rule.program is None:
                self._leave_unresolved(rule, path, rule.compile_error)
                continue
            try:
                if rule.program.evaluate(given, self.budget) is True:
                    continue
            except CelError as error:
                self.refusals.append(rule.refusal(path, f"makes a rule of its CRD fail ({error}){_suffix(rule)}"))
            except TooMuchWork as error:
                self._leave_unresolved(rule, path, str(error))
            except CostExceeded as error:
                self.refusals.append(
                    rule.refusal(path, f"is too costly for a rule of its CRD ({error}){_suffix(rule)}")
                )
                raise
            else:
                self._refuse(rule, path, bindings)

    def _leave_unresolved(self, rule: _ValidationRule, path: FieldPath, reason: str) -> None:
        if rule.source not in self._unresolved:
            self._unresolved.add(rule.source)
            complaint = f"was not checked against a rule of its CRD: {reason}"
            self.refusals.append(rule.refusal(path, complaint, UNRESOLVED))

    def _refuse(self, rule: _ValidationRule, path: FieldPath, bindings: dict[str, Any]) -> None:
        verb = _VERBS.get(rule.raw.get("reason") or "", "breaks")
        refusal = rule.refusal((*path, *_field_steps(rule.raw.get("fieldPath") or "")), f"{verb} a rule of its CRD")
        refusal.ratcheted = not rule.is_transition and self._is_unchanged(path)
        self.refusals.append(refusal)
        message = None
        try:
            message = self._computed_message(rule, bindings)
        finally:
            refusal.complaint += _suffix(rule, message) or f": failed rule: {' '.join(rule.source.split())}"

    def _computed_message(self, rule: _ValidationRule, bindings: dict[str, Any]) -> str | None:
        if not (source := rule.raw.get("messageExpression")):
            return None
        try:
            message = compile_expression(source, _VARIABLES, self.minor, typed=True).evaluate(bindings, self.budget)
        except (CelCompileError, CelError, TooMuchWork):
            return None
        if type(message) is not str or "\n" in (message := message.strip()):
            return None
        return message if len(message.encode(errors="replace")) <= _LONGEST_MESSAGE else None

    def _old_value(self, path: FieldPath) -> Any:
        """Fields and map values pair by name, and the items of a map list by key. Other items have no old value."""
        new, old, schema = self.resource, self.old, self.schema
        for depth, step in enumerate(path):
            new = new[step]
            if isinstance(step, int):
                if (where := path[:depth]) not in self._old_items:
                    self._old_items[where] = items_by_key(old, schema)
                old = self._old_items[where].get(list_key(new, schema))
            else:
                old = old.get(step) if type(old) is dict else None
            if old is None or (child := schema.child(step)) is None:
                return None
            schema = child
        return old

    def _is_unchanged(self, path: FieldPath) -> bool:
        """Whether the value at `path` is as stored. One with no old value goes by its nearest ancestor that has one."""
        pair = self.pair
        if pair is None or path[:1] in (("apiVersion",), ("kind",)):
            return False
        for step in path:
            if (child := pair.child(step)) is None:
                break
            pair = child
        return pair.unchanged


def _optional(old: Any, converted: Any) -> Optional:
    """Wraps oldSelf in an optional. The server unwraps and rewraps it, so an object or list loses its schema."""
    return Optional(untyped(old) if isinstance(converted, dict | list) else converted)


def _suffix(rule: _ValidationRule, message: str | None = None) -> str:
    text = (message or rule.raw.get("message") or "").strip().removesuffix(".")
    return f": {text}" if text else ""


def _field_steps(field_path: str) -> list[str]:
    """Splits a rule's `fieldPath`, such as `.limits['cpu.max']`, into names. A malformed path gives none."""
    steps = list(compiled(_FIELD_STEP).finditer(field_path))
    if "".join(step[0] for step in steps) != field_path:
        return []
    unescape = compiled(r"\\(.)").sub
    return [step[1] or unescape(lambda found: _FIELD_ESCAPES.get(found[1], found[1]), step[2]) for step in steps]
