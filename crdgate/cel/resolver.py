"""Turns a syntax tree into interpreter nodes: looks up every name, and recognises macros."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any

from crdgate.cel import ast, operators, registry, standard
from crdgate.cel.cost import CALL_LIMIT, WORK_LIMIT, Meter
from crdgate.cel.errors import CelError, CelSyntaxError, CelUnknownName
from crdgate.cel.macros import SHAPES, Macro
from crdgate.cel.nodes import Apply, Conditional, Constant, Fallback, Has, Index, Local, Logic, Node, Variable
from crdgate.cel.registry import dispatcher
from crdgate.cel.values import TYPE_IDENTIFIERS, CelType, Duration, Timestamp, UInt

_ZEROS = {float: 0.0, UInt: UInt(0), Duration: Duration(0), Timestamp: Duration(0)}
_BINARY = frozenset("_==_ _!=_ _<_ _<=_ _>_ _>=_ _+_ _-_ _*_ _/_ _%_".split())
_DURATION_GETTERS = frozenset(("getHours", "getMinutes", "getSeconds", "getMilliseconds"))
_SUM_OPERATION = "use of a sum"

_CONVERSIONS = frozenset("bool bytes double int uint string duration timestamp dyn type".split())


class Resolver:
    def __init__(self, variables: Collection[str], minor: int | None) -> None:
        self.variables, self.minor = variables, minor
        self.used: set[str] = set()
        self.scope: list[str] = []

    def resolve(self, node: ast.Expr) -> Node:
        if isinstance(node, ast.Literal):
            return Constant(node.value)
        if isinstance(node, ast.Call):
            return _with_typed_zeros(self._call(node))
        if isinstance(node, ast.Ident | ast.Select):
            return self._reference(node)
        if isinstance(node, ast.StructExpr):
            raise CelUnknownName(f"the type {node.type_name} is not known", node.offset)
        name, make = ("[]", operators.make_list) if isinstance(node, ast.ListExpr) else ("{}", operators.make_map)
        optional = tuple(entry.optional for entry in node.entries)
        return _folded(Apply(name, partial(make, optional), [self.resolve(part) for part in ast.children(node)]))

    def _reference(self, node: ast.Ident | ast.Select) -> Node:
        name = ast.dotted_name(node) or ""
        root = name.partition(".")[0]
        if name in self.scope:
            return Local(len(self.scope) - 1 - self.scope[::-1].index(name))
        if name and root not in self.scope:
            if name in self.variables:
                self.used.add(name)
                return Variable(name)
            if name in TYPE_IDENTIFIERS or (root not in self.variables and registry.is_library_type(name)):
                return Constant(CelType(name))
        if isinstance(node, ast.Ident):
            raise CelUnknownName(f"the variable {name} is not known", node.offset)
        return Index(self.resolve(node.operand), Constant(node.field), node.optional)

    def _call(self, node: ast.Call) -> Node:
        name, target = node.function, node.target
        if target is None and name == "has" and len(node.args) == 1:
            if not isinstance(field := node.args[0], ast.Select) or field.optional:
                raise CelSyntaxError("has() takes a field, such as has(self.name)", node.offset)
            return Has(self.resolve(field.operand), field.field)
        if target is not None and (name, len(node.args)) in SHAPES:
            return self._macro(node, target)
        if (namespace := ast.dotted_name(target)) and registry.overloads(f"{namespace}.{name}", False):
            name, target = f"{namespace}.{name}", None
        args = [self.resolve(argument) for argument in (node.args if target is None else (target, *node.args))]
        if target is None and (operation := _operation(name, args)):
            return operation
        if target is not None and name in ("or", "orValue") and len(args) == 2:
            return Fallback(args[0], args[1], unwraps=name == "orValue")
        if direct := standard.DIRECT.get((name, target is not None, len(args))):
            return Apply(name, direct, args)
        overloads = registry.overloads(name, target is not None)
        if not any(
            len(overload.parameters) == len(args) and overload.since <= (self.minor or overload.since)
            for overload in overloads
        ):
            count = len(node.args)
            raise CelUnknownName(
                f"no function {name}() with {count} argument{'s' * (count != 1)} is known", node.offset
            )
        applied = Apply(name, dispatcher(name, overloads), args)
        return _folded(applied) if name in _CONVERSIONS else applied

    def _macro(self, node: ast.Call, target: ast.Expr) -> Node:
        count, has_condition, has_body = SHAPES[node.function, len(node.args)]
        names = [argument.name for argument in node.args[:count] if isinstance(argument, ast.Ident)]
        if len(set(names)) != count:
            raise CelSyntaxError(f"each variable of {node.function}() must be a simple name of its own", node.offset)
        source, outer = self.resolve(target), len(self.scope)
        self.scope += names
        condition = self.resolve(node.args[count]) if has_condition else None
        body = self.resolve(node.args[-1]) if has_body else None
        del self.scope[outer:]
        return Macro(node.function, source, list(range(outer, outer + count)), condition, body)


def _operation(name: str, args: list[Node]) -> Node | None:
    if name in ("_&&_", "_||_"):
        decisive = name == "_||_"
        groups = [arg.terms if isinstance(arg, Logic) and arg.decisive is decisive else [arg] for arg in args]
        return Logic(decisive, [*groups[0], *groups[1]])
    if name == "_?_:_":
        return Conditional(*args)
    if name in ("_[_]", "_[?_]"):
        return Index(args[0], args[1], optional=name == "_[?_]")
    if name == "@in" and isinstance(args[1], Constant) and type(args[1].value) is list:
        return Apply(name, operators.is_in_constants, args)
    if name in operators.OPERATORS:
        return Apply(name, operators.OPERATORS[name], args)
    return None


def _folded(node: Apply) -> Node:
    """Evaluates a constant list, map or conversion now. The server does too, so they cost nothing."""
    values = [argument.value for argument in node.args if isinstance(argument, Constant)]
    if len(values) == len(node.args):
        with suppress(CelError):
            return Constant(node.call(Meter(CALL_LIMIT, WORK_LIMIT), *values))
    return node


def _with_typed_zeros(node: Node) -> Node:
    """Gives the sum of an empty list the type that its use implies.

    On the server that sum is the zero of the items' type, known from type checking. Here it is the int 0 until it is
    used. The expression passed the server's type check, so the use tells the type.
    """
    if not isinstance(node, Apply) or not any(sums := tuple(map(_may_be_a_sum, node.args))):
        return node
    if node.name in _BINARY:
        return Apply(_SUM_OPERATION, partial(_call_with_typed_zeros, node.call, sums), node.args)
    if node.name in _DURATION_GETTERS and len(sums) == 1:
        return Apply(node.name, partial(_call_on_duration, node.call), node.args)
    return node


def _may_be_a_sum(node: Node) -> bool:
    if isinstance(node, Conditional):
        return _may_be_a_sum(node.chosen) or _may_be_a_sum(node.other)
    return isinstance(node, Apply) and node.name in ("sum", _SUM_OPERATION)


def _zero_like(value: Any, kind: type) -> Any:
    return _ZEROS.get(kind, 0) if type(value) is int and not value else value


def _call_with_typed_zeros(
    call: Callable[..., Any], sums: tuple[bool, ...], meter: Meter, left: Any, right: Any
) -> Any:
    left = _zero_like(left, type(right)) if sums[0] else left
    return call(meter, left, _zero_like(right, type(left)) if sums[1] else right)


def _call_on_duration(call: Callable[..., Any], meter: Meter, value: Any) -> Any:
    return call(meter, _zero_like(value, Duration))
