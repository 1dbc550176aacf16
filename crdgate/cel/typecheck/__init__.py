"""What the API server decides about an expression before it ever runs: its type, and the most it could cost."""

from dataclasses import dataclass
from functools import lru_cache

from crdgate.cel.parser import parse
from crdgate.cel.typecheck.checker import check_types
from crdgate.cel.typecheck.cost import CostEstimator
from crdgate.cel.typecheck.literals import check_literals
from crdgate.cel.typecheck.types import Declared, Type

__all__ = ["Analysis", "Declared", "Type", "analyse"]

_parse = lru_cache(maxsize=4096)(parse)


@dataclass(frozen=True, slots=True)
class Analysis:
    type: Type
    cost: int
    variables: frozenset[str]  # those that it reads
    unbounded: tuple[tuple[str, str], ...]  # each value whose size had to be guessed, with its `missing_bound`


def analyse(source: str, variables: dict[str, Type], subject: Declared, minor: int) -> Analysis:
    """Checks `source` with the libraries of Kubernetes 1.`minor`. Raises CelCompileError.

    The server takes the sizes of every variable from one declaration, `subject`.
    """
    tree, used = check_types(_parse(source), variables, minor)
    check_literals(tree)
    estimator = CostEstimator(subject, minor)
    return Analysis(tree.type, estimator.estimate(tree).cost, used, tuple(estimator.unbounded.items()))
