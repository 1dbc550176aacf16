"""CEL with the Kubernetes libraries. It knows nothing of CRDs."""

from crdgate.cel.cost import Budget
from crdgate.cel.errors import CelCompileError, CelError, CelSyntaxError, CelUnknownName, CostExceeded, TooMuchWork
from crdgate.cel.program import Program, compile_expression

__all__ = [
    "Budget",
    "CelCompileError",
    "CelError",
    "CelSyntaxError",
    "CelUnknownName",
    "CostExceeded",
    "Program",
    "TooMuchWork",
    "compile_expression",
]
