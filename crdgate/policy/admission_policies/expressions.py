"""A policy's CEL: compiling it, and running it with lazy variables."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from crdgate.cel import Budget, CelCompileError, CelError, CostExceeded, Program, TooMuchWork, ast
from crdgate.cel.errors import NoSuchKey
from crdgate.cel.parser import parse
from crdgate.cel.resolver import Resolver
from crdgate.policy.admission_policies.doubt import Doubt, Doubts, Partial, Undecidable

_AUTHORIZER_METHODS = frozenset(
    "path group serviceAccount resource subresource namespace name fieldSelector labelSelector "
    "check allowed reason errored error".split()
)


@dataclass(frozen=True, slots=True)
class Expression:
    source: str
    tree: ast.Expr
    program: Program


@dataclass(frozen=True, slots=True)
class Failed:
    """The result of an expression that ended in an error."""

    error: CelError | CostExceeded


def compile_policy_expression(source: str, names: Collection[str], variables: Collection[str]) -> Expression:
    """`variables` are those declared so far. Raises CelCompileError."""
    tree = _rewritten(parse(source))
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


def _rewritten(node: ast.Expr) -> ast.Expr:
    """Makes each call on the authorizer as unknown as the authorizer, and `== null` a test of the type alone."""
    if isinstance(node, ast.Select):
        return node._replace(operand=_rewritten(node.operand))
    if isinstance(node, ast.ListExpr | ast.MapExpr):
        entries = tuple(each._replace(value=_rewritten(each.value)) for each in node.entries)
        return node._replace(entries=entries)
    if not isinstance(node, ast.Call):
        return node
    if node.target is not None and node.function in _AUTHORIZER_METHODS:
        return ast.Ident(node.offset, "authorizer")
    if node.function in ("_==_", "_!=_") and any(map(_is_null, node.args)):
        # `==` measures its operands first, which a partly known object cannot bear.
        return node._replace(args=tuple(ast.Call(node.offset, "type", (_rewritten(each),)) for each in node.args))
    target = node.target and _rewritten(node.target)
    return node._replace(args=tuple(map(_rewritten, node.args)), target=target)


def _is_null(node: ast.Expr) -> bool:
    return isinstance(node, ast.Literal) and node.value is None


class Scope(Mapping[str, Any]):
    """Runs expressions on one budget. As a mapping it is `variables`, each worked out once, when first read."""

    def __init__(self, inputs: dict[str, Any], variables: dict[str, Expression], met: Doubts, budget: Budget) -> None:
        self.inputs, self.variables, self.met, self.budget = inputs, variables, met, budget
        self._bindings = Partial({**inputs, "variables": self}, met)
        self._results: dict[str, Any] = {}

    def run(self, expression: Expression) -> Any:
        """Its value, a Failed, or the Doubt that it depends on."""
        before = len(self.met)
        try:
            return expression.program.evaluate(self._bindings, self.budget)
        except Undecidable as error:
            return error.doubt
        except TooMuchWork:
            return Doubt("more values than crdgate handles in one expression")
        except (CelError, CostExceeded) as error:
            return self.met[before] if len(self.met) > before else Failed(error)
        finally:
            del self.met[before:]

    def __getitem__(self, name: str) -> Any:
        if name not in self._results:
            self._results[name] = self.run(self.variables[name])
        result = self._results[name]
        if type(result) is Failed:
            message = f'composited variable "{name}" fails to evaluate: {result.error}'
            raise NoSuchKey(result.error.key, message) if isinstance(result.error, NoSuchKey) else CelError(message)
        return self.met.meet(result) if type(result) is Doubt else result

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __len__(self) -> int:
        return len(self.variables)
