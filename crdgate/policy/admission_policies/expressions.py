"""A policy's CEL: compiles it, runs it with lazy variables, and finds the field that a failure is about."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

from crdgate.cel import Budget, CelCompileError, CelError, CostExceeded, Program, TooMuchWork, ast
from crdgate.cel.errors import NoSuchKey
from crdgate.cel.parser import parse
from crdgate.cel.resolver import Resolver
from crdgate.core.findings import FieldPath
from crdgate.policy.admission_policies.unknown import PartialObject, Undecidable, Unknown, UnknownLog, peek, replaced

_AUTHORIZER_METHODS = frozenset(
    "path group serviceAccount resource subresource namespace name fieldSelector labelSelector "
    "check allowed reason errored error".split()
)
_ANY_ITEM = -1  # a step of a path
_MAX_ITEMS_TRIED = 20
_LOOPS = frozenset(("all", "exists", "exists_one", "filter", "map"))
Names = dict[str, FieldPath]


@dataclass(frozen=True, slots=True)
class Expression:
    source: str
    tree: ast.Expr
    program: Program


@dataclass(frozen=True, slots=True)
class EvalError:
    """The result of an expression that ended in an error."""

    error: CelError | CostExceeded


def compile_policy_expression(source: str, names: Collection[str], variables: Collection[str]) -> Expression:
    """`variables` are those declared so far. Raises CelCompileError."""
    tree = _rewritten(parse(source), _AUTHORIZER_METHODS if "authorizer" in names else ())
    resolver = Resolver(names, None)
    root = resolver.resolve(tree)
    for node in ast.walk(tree) if "variables" in resolver.used else ():
        if (
            isinstance(node, ast.Select)
            and ast.dotted_name(node.operand) == "variables"
            and node.field not in variables
        ):
            raise CelCompileError(f"variables.{node.field} is not declared before it", node.offset)
    return Expression(source, tree, Program(source, root, frozenset(resolver.used), False))


def _rewritten(node: ast.Expr, authorizer_methods: Collection[str]) -> ast.Expr:
    """Makes each call on the authorizer as unknown as the authorizer, and `== null` a test of the type alone."""
    rewritten = partial(_rewritten, authorizer_methods=authorizer_methods)
    if isinstance(node, ast.Select):
        return node._replace(operand=rewritten(node.operand))
    if isinstance(node, ast.ListExpr | ast.MapExpr):
        entries = tuple(entry._replace(value=rewritten(entry.value)) for entry in node.entries)
        return node._replace(entries=entries)
    if not isinstance(node, ast.Call):
        return node
    if node.target is not None and node.function in authorizer_methods:
        return ast.Ident(node.offset, "authorizer")
    if node.function in ("_==_", "_!=_") and any(map(_is_null, node.args)):
        # `==` measures its operands first, which raises Undecidable on a partly known object.
        return node._replace(args=tuple(ast.Call(node.offset, "type", (rewritten(arg),)) for arg in node.args))
    target = node.target and rewritten(node.target)
    return node._replace(args=tuple(map(rewritten, node.args)), target=target)


def _is_null(node: ast.Expr) -> bool:
    return isinstance(node, ast.Literal) and node.value is None


class Activation(Mapping[str, Any]):
    """Runs expressions on one cost budget. As a mapping it is CEL's `variables`, each computed on first read."""

    def __init__(
        self, inputs: dict[str, Any], variables: dict[str, Expression], log: UnknownLog, budget: Budget
    ) -> None:
        self.inputs, self.variables, self.log, self.budget = inputs, variables, log, budget
        self._bindings = PartialObject({**inputs, "variables": self}, log)
        self._results: dict[str, Any] = {}

    def run(self, expression: Expression) -> Any:
        """Returns the expression's value, an EvalError, or the Unknown that it depends on."""
        before = len(self.log)
        try:
            return expression.program.evaluate(self._bindings, self.budget)
        except Undecidable as error:
            return error.unknown
        except TooMuchWork:
            return Unknown("more values than crdgate handles in one expression")
        except (CelError, CostExceeded) as error:
            return self.log[before] if len(self.log) > before else EvalError(error)
        finally:
            del self.log[before:]

    def __getitem__(self, name: str) -> Any:
        if name not in self._results:
            self._results[name] = self.run(self.variables[name])
        result = self._results[name]
        if type(result) is EvalError:
            message = f'composited variable "{name}" fails to evaluate: {result.error}'
            raise NoSuchKey(result.error.key, message) if isinstance(result.error, NoSuchKey) else CelError(message)
        return self.log.hit(result) if type(result) is Unknown else result

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __len__(self) -> int:
        return len(self.variables)


def field_of(
    expression: Expression, variables: dict[str, Expression], value: Any, fails: Callable[[Any], bool], log: UnknownLog
) -> FieldPath:
    """The deepest field of `value` that holds all that the expression reads. `fails` runs it on another object."""
    names: Names = {"object": ()}
    read: dict[str, set[FieldPath]] = {}
    for name, variable in variables.items():
        read[f"variables.{name}"] = set(_reads(variable.tree, names, read))
        if (alias := _path(variable.tree, names)) is not None:
            names[f"variables.{name}"] = alias
    paths = set(_reads(expression.tree, names, read))
    leaves = [path for path in paths if not any(path != other and other[: len(path)] == path for other in paths)]
    shared = tuple(steps[0] for steps in takewhile(lambda steps: len(set(steps)) == 1, zip(*leaves, strict=False)))

    found: list[str | int] = []
    for at, step in enumerate(shared):
        if step == _ANY_ITEM:
            # Point at the first item that fails on its own, provided that the empty list passes.
            where = tuple(0 if earlier == _ANY_ITEM else earlier for earlier in shared[:at])
            listed = peek(value, *where)
            if type(listed) is not list or fails(replaced(value, where, [], log)):
                break
            variants = (replaced(value, where, [item], log) for item in listed[:_MAX_ITEMS_TRIED])
            if (culprit := next(((i, variant) for i, variant in enumerate(variants) if fails(variant)), None)) is None:
                break
            step, value = culprit
        found.append(step)
    return tuple(found)


def _path(node: ast.Expr, names: Names) -> FieldPath | None:
    if (name := ast.dotted_name(node)) in names:
        return names[name]
    if isinstance(node, ast.Select):
        parent = _path(node.operand, names)
        return None if parent is None else (*parent, node.field)
    if isinstance(node, ast.Call) and node.function in ("_[_]", "_[?_]") and isinstance(node.args[1], ast.Literal):
        parent, key = _path(node.args[0], names), node.args[1].value
        return (*parent, key) if parent is not None and (type(key) is str or (type(key) is int and key >= 0)) else None
    if isinstance(node, ast.Call) and node.function == "orValue" and node.target:
        return _path(node.target, names)
    return None


def _reads(node: ast.Expr, names: Names, read: dict[str, set[FieldPath]]) -> Iterator[FieldPath]:
    if (path := _path(node, names)) is not None:
        yield path
    elif (name := ast.dotted_name(node)) in read:
        yield from read[name]
    else:
        if isinstance(node, ast.Call) and node.function in _LOOPS and node.target and len(node.args) == 2:
            source, item = _path(node.target, names), ast.dotted_name(node.args[0])
            if source is not None and item:
                names = {**names, item: (*source, _ANY_ITEM)}
        for child in ast.children(node):
            yield from _reads(child, names, read)
