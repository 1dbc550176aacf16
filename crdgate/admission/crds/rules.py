"""Checks the entries of a CRD's x-kubernetes-validations: their fields, their types and their estimated cost."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from crdgate.admission.crds.declarations import REQUEST_BYTES, Declarations, SelfType
from crdgate.admission.crds.nodes import SchemaNode, invalid, schema_at
from crdgate.admission.outcome import Refusal
from crdgate.cel.errors import CelCompileError, CelUnknownName
from crdgate.cel.typecheck import Analysis, analyse
from crdgate.cel.typecheck.checker import CelTooNew
from crdgate.cel.typecheck.types import BOOL, STRING, CelUndefinedField, optional_of
from crdgate.core.findings import FieldPath
from crdgate.core.kube_version import NEWEST_BUNDLED_MINOR, KubeVersion
from crdgate.core.words import listing, nearest

_CACHE_SIZE = 20_000

RULES = "x-kubernetes-validations"
_RULE_BUDGET, _SCHEMA_BUDGET = 10_000_000, 100_000_000

_REASONS = ("FieldValueInvalid", "FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate")
_FIELDS_SINCE = {"messageExpression": 27, "reason": 28, "fieldPath": 28, "optionalOldSelf": 30}
_COSTS_SINCE, _EXACT_COSTS_SINCE = 29, 33


class CompileFailure(NamedTuple):
    complaint: str
    advice: str


_typecheck_cache: dict[tuple[str, int, int, bool], Analysis | CompileFailure | None] = {}


@dataclass(frozen=True, slots=True)
class StoredRules:
    expressions: frozenset[str]  # these may use the server's newest functions
    same_schema: bool  # then no single rule is refused for its cost


def _rules_at(node: SchemaNode, kube_version: KubeVersion) -> Iterator[tuple[FieldPath, dict[str, Any]]]:
    """Yields the path and entry of each rule, without the fields that this Kubernetes version does not know."""
    for index, rule in enumerate(node.raw[RULES]):
        known = {name: value for name, value in rule.items() if _FIELDS_SINCE.get(name, 0) <= kube_version.minor}
        yield (*node.path, RULES, index), known


def check_rule_fields(nodes: list[SchemaNode], kube_version: KubeVersion) -> Iterator[Refusal]:
    for node in nodes:
        for at, rule in _rules_at(node, kube_version):
            source, message = (rule.get("rule") or "").strip(), (rule.get("message") or "").strip()
            if not source:
                yield invalid((*at, "rule"), "is required", "Write a CEL expression, or remove the entry.")
            elif _has_breaks(message):
                yield invalid(
                    (*at, "message"), "may not have line breaks", "Write it on one line, or fold it with `>-`."
                )
            elif _has_breaks(source) and not rule.get("message"):
                yield invalid((*at, "message"), "is required when the rule has line breaks", "Add a message.")
            for name in ("message", "messageExpression"):
                if (rule.get(name) or "").isspace():
                    yield invalid((*at, name), "may not be blank", "Fill it in, or remove it.")
            if rule.get("reason") not in (None, *_REASONS):
                yield invalid((*at, "reason"), f"must be {listing(_REASONS)}", "Use one of them, or remove it.")
            if (path := rule.get("fieldPath")) and (_has_breaks(path) or schema_at(path, node.raw) is None):
                advice = "Write it as .a.b or .a['b.c'], from where the rule stands. It cannot go into a list."
                yield invalid((*at, "fieldPath"), "must name a field of the schema", advice)


def _has_breaks(text: str) -> bool:
    return "\n" in text or "\r" in text


def compile_rules(nodes: list[SchemaNode], kube_version: KubeVersion, stored: StoredRules) -> Iterator[Refusal]:
    declarations = Declarations(kube_version.minor)
    costs: list[tuple[int, FieldPath, str]] = []
    for node in nodes:
        self_type = declarations.of(node.raw, root=node.parent is None)
        if self_type is None:
            advice = "Give the value, and any items of it, a type; or move the rule."
            yield invalid((*node.path, RULES), "cannot be used on a value that has no type", advice)
            continue
        for at, rule in _rules_at(node, kube_version):
            for name in ("rule", "messageExpression"):
                if not (rule.get(name) or "").strip():
                    continue
                minor = kube_version.minor if rule[name] in stored.expressions else kube_version.minor - 1
                analysis = yield from _compile(rule, name, at, self_type, minor)
                if analysis is None:
                    continue
                runs, around = _max_runs(node, self_type) if name == "rule" else (1, [])
                costs.append((analysis.cost * runs, (*at, name), _bounds_advice(analysis, around)))
                if name == "rule":
                    yield from _check_old_self(rule, at, node, analysis)
    if kube_version.minor >= _COSTS_SINCE:
        yield from _check_costs(costs, stored, margin=1 if kube_version.minor >= _EXACT_COSTS_SINCE else 2)


def _compile(
    rule: dict[str, Any], name: str, at: FieldPath, self_type: SelfType, minor: int
) -> Generator[Refusal, None, Analysis | None]:
    result = _typecheck(rule[name], self_type, minor, optional_old=bool(rule.get("optionalOldSelf")))
    wanted = BOOL if name == "rule" else STRING
    if isinstance(result, Analysis) and result.type != wanted:
        advice = "Compare the value with something." if name == "rule" else "Convert the value with string()."
        result = CompileFailure(f"must give a {wanted}, not {result.type}", advice)
    if isinstance(result, CompileFailure):
        yield invalid((*at, name), *result)
        return None
    return result


def _typecheck(source: str, self_type: SelfType, minor: int, *, optional_old: bool) -> Analysis | CompileFailure | None:
    """Type-checks a rule in the CEL environment of Kubernetes 1.`minor`.

    Returns None if the rule uses an unknown name that an environment newer than crdgate's may have.
    """
    key = source, self_type.fingerprint, minor, optional_old
    if key in _typecheck_cache:
        return _typecheck_cache[key]
    kind = self_type.declared.type
    variables = {"self": kind, "oldSelf": optional_of(kind) if optional_old else kind}
    result: Analysis | CompileFailure | None
    try:
        result = analyse(source, variables, self_type.declared, minor)
    except CelCompileError as error:
        result = None if minor > NEWEST_BUNDLED_MINOR and isinstance(error, CelUnknownName) else _explain(error, source)
    if len(_typecheck_cache) >= _CACHE_SIZE:
        _typecheck_cache.clear()
    _typecheck_cache[key] = result
    return result


def _explain(error: CelCompileError, source: str) -> CompileFailure:
    if isinstance(error, CelTooNew):
        complaint = f"uses {error.what}, which a new rule may use only from Kubernetes 1.{error.since + 1}"
        advice = "Write the rule without it. A server takes only what its previous release can run."
        return CompileFailure(complaint, advice)
    if not isinstance(error, CelUndefinedField):
        advice = "Correct the expression."
    elif near := nearest(error.name, error.known):
        advice = f"Did you mean {near}?"
    else:
        advice = "A rule sees only the fields that the schema declares with a type."
    around = " ".join(source[max(0, error.offset - 25) : error.offset + 25].split())
    return CompileFailure(f"does not compile: {error}, near `{around}`", advice)


def _check_old_self(rule: dict[str, Any], at: FieldPath, node: SchemaNode, analysis: Analysis) -> Iterator[Refusal]:
    if "oldSelf" not in analysis.variables:
        if rule.get("optionalOldSelf") is not None:
            yield invalid((*at, "optionalOldSelf"), "may be set only if the rule uses oldSelf", "Remove it.")
        return
    for step in node.lineage():
        if step.parent and step.is_item and step.parent.raw.get("x-kubernetes-list-type") != "map":
            complaint = f"uses oldSelf inside the list {_label(step.parent)}, whose items have no keys to pair them by"
            advice = "Give that list `x-kubernetes-list-type: map` and keys, or put the rule on the list itself."
            yield invalid((*at, "rule"), complaint, advice)
            return


def _max_runs(node: SchemaNode, self_type: SelfType) -> tuple[int, list[tuple[str, str]]]:
    """Returns how often a rule can run on one object, and the enclosing lists and maps that have no bound."""
    runs, unbounded = 1, []
    for above in node.lineage()[:-1]:
        raw = above.raw
        is_map = raw.get("type") == "object" and raw.get("additionalProperties") is not None
        if is_map or raw.get("type") == "array":
            keyword = "maxProperties" if is_map else "maxItems"
            if raw.get(keyword) is None:
                unbounded.append((_label(above), keyword))
            else:
                runs *= max(raw[keyword], 0)
    return REQUEST_BYTES // (self_type.min_bytes + 1) if unbounded else runs, unbounded


def _label(node: SchemaNode) -> str:
    return "".join("[*]" if step.name is None else f".{step.name}" for step in node.lineage()[1:]).lstrip(".")


def _bounds_advice(analysis: Analysis, around: list[tuple[str, str]]) -> str:
    missing = [f"{keyword} on {label}" for label, keyword in (*around, *analysis.unbounded)]
    if not missing:
        return (
            "Simplify it, or lower maxItems, maxProperties and maxLength on what it reads and on the lists around it."
        )
    return f"Set {listing(missing, 'and', most=5)}: without a bound, the server assumes 3 MiB."


def _check_costs(costs: list[tuple[int, FieldPath, str]], stored: StoredRules, margin: int) -> Iterator[Refusal]:
    """Older servers estimate a little differently, so there a cost must pass its limit `margin` times over."""
    over = [] if stored.same_schema else [entry for entry in costs if entry[0] > margin * _RULE_BUDGET]
    for cost, path, advice in over:
        yield invalid(path, f"has an estimated cost of {_times(cost, _RULE_BUDGET)} the limit for one rule", advice)
    total = sum(cost for cost, _, _ in costs) - sum(cost for cost, _, _ in over)
    if total > margin * _SCHEMA_BUDGET:
        _, path, advice = max((entry for entry in costs if entry not in over), key=lambda entry: entry[0])
        times = _times(total, _SCHEMA_BUDGET)
        yield invalid(path, f"is the costliest of rules that together cost {times} the limit for a schema", advice)


def _times(cost: int, budget: int) -> str:
    if cost > 100 * budget:
        return "more than 100 times"
    return f"{cost / budget:.1f} times" if cost >= 1.5 * budget else f"{cost / budget:.6f} times"
