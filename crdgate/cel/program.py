"""Compiles an expression into a `Program`, which interprets it and, once it is hot, runs generated code."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from crdgate.cel.cost import CALL_LIMIT, Budget, Meter
from crdgate.cel.errors import CelError, CelPanic, CostExceeded, TooMuchWork
from crdgate.cel.nodes import EvalFrame, Node
from crdgate.cel.values import InvalidValue

if TYPE_CHECKING:
    from crdgate.cel.generator import Generated

_RUNS_BEFORE_GENERATING = 16  # generating costs about as much as interpreting this often


class Program:
    __slots__ = ("_generated", "_rough_cost", "_runs", "root", "source", "typed", "variables_used")

    def __init__(self, source: str, root: Node, variables_used: frozenset[str], typed: bool) -> None:
        self.source, self.root, self.variables_used, self.typed = source, root, variables_used, typed
        self._generated: Generated | None = None
        self._rough_cost = self._runs = 0

    def evaluate(self, bindings: Mapping[str, Any], budget: Budget | None = None) -> Any:
        """Raises `CelError` or `CostExceeded`. A lazy binding may be read twice, so it should cache its values."""
        budget = budget or Budget()
        if self._generated is None:
            self._runs += 1
            if self._runs == _RUNS_BEFORE_GENERATING:
                from crdgate.cel.generator import generate

                if generated := generate(self.root):
                    self._generated, self._rough_cost = generated
        else:
            meter = budget.allowance
            meter.left -= self._rough_cost
            if meter.left > 0:
                try:
                    if type(result := self._generated(meter, bindings)) is not InvalidValue:
                        return result
                except (CelError, CelPanic, CostExceeded, LookupError, TypeError, AttributeError):
                    pass  # the interpreter decides whether the error is absorbed, and gives its message
        return self.interpret(bindings, budget)

    def interpret(self, bindings: Mapping[str, Any], budget: Budget) -> Any:
        limit, work = min(CALL_LIMIT, budget.left), budget.work
        meter = Meter(limit, work, self.typed)
        try:
            return self.root.run(EvalFrame(bindings, meter))
        except CostExceeded as error:
            if error.args:
                raise
            if limit < CALL_LIMIT:
                raise CostExceeded("the expressions run on this object used up their cost budget") from None
            raise CostExceeded(f"it costs more than the limit of {CALL_LIMIT:,}") from None
        except CelPanic as error:
            raise CelError(str(error)) from None
        except RecursionError:
            raise TooMuchWork("its values nest deeper than crdgate allows") from None
        finally:
            budget.left -= limit - meter.left
            budget.work -= work - meter.work


def compile_expression(source: str, variables: Iterable[str], minor: int | None = None, typed: bool = False) -> Program:
    """Raises `CelSyntaxError`, or `CelUnknownName` for a variable or function that Kubernetes 1.`minor` lacks.

    `typed` says that the server knows the variables' types, as it does for a CRD's rules. It changes only the cost.
    """
    return _compile(source, frozenset(variables), minor, typed)


@lru_cache(maxsize=4096)
def _compile(source: str, variables: frozenset[str], minor: int | None, typed: bool) -> Program:
    from crdgate.cel.parser import parse
    from crdgate.cel.resolver import Resolver

    resolver = Resolver(variables, minor)
    root = resolver.resolve(parse(source))
    return Program(source, root, frozenset(resolver.used), typed)
