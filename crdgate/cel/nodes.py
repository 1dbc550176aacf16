"""The interpreter: an expression as a tree of nodes, with its names and macros resolved.

It defines every result and cost. Generated code must agree with it.
"""

from collections.abc import Callable, Mapping
from typing import Any

from crdgate.cel.cost import Meter
from crdgate.cel.errors import CelError
from crdgate.cel.operators import index, optional_index, readable, truth
from crdgate.cel.values import Optional


class EvalFrame:
    __slots__ = ("bindings", "locals", "meter")

    def __init__(self, bindings: Mapping[str, Any], meter: Meter) -> None:
        self.bindings, self.meter = bindings, meter
        self.locals: dict[int, Any] = {}


class Node:
    __slots__ = ()

    def run(self, frame: EvalFrame) -> Any:
        raise NotImplementedError


class Constant(Node):
    def __init__(self, value: Any) -> None:
        self.value = value

    def run(self, frame: EvalFrame) -> Any:
        return self.value


class Reference(Node):
    """A variable, or a field or index of one. The server does not charge for the name in a branch or in an index."""


class Variable(Reference):
    def __init__(self, name: str) -> None:
        self.name = name

    def run(self, frame: EvalFrame) -> Any:
        frame.meter.spend(1)
        try:
            return readable(frame.bindings[self.name])
        except KeyError:
            raise CelError(f"no such attribute: {self.name}") from None


class Local(Reference):
    def __init__(self, slot: int) -> None:
        self.slot = slot

    def run(self, frame: EvalFrame) -> Any:
        frame.meter.spend(1)
        return readable(frame.locals[self.slot])


class Index(Reference):
    """`a.b`, `a[b]`, `a.?b` and `a[?b]`."""

    def __init__(self, operand: Node, key: Node, optional: bool) -> None:
        self.operand, self.key, self.optional = operand, key, optional
        self.cost = int(not isinstance(key, Reference))

    def run(self, frame: EvalFrame) -> Any:
        value = (optional_index if self.optional else index)(self.operand.run(frame), self.key.run(frame))
        if type(value) is not Optional or value.present:
            frame.meter.spend(self.cost)
        return value


class Has(Reference):
    def __init__(self, operand: Node, field: str) -> None:
        self.operand, self.field = operand, field

    def run(self, frame: EvalFrame) -> bool:
        return optional_index(self.operand.run(frame), self.field).present


class Logic(Node):
    """`||` when `decisive` is true, else `&&`. A decisive term wins over an error in any other."""

    def __init__(self, decisive: bool, terms: list[Node]) -> None:
        self.decisive, self.terms = decisive, terms

    def run(self, frame: EvalFrame) -> bool:
        failure = None
        for term in self.terms:
            try:
                if truth(term.run(frame)) is self.decisive:
                    return self.decisive
            except CelError as error:
                failure = failure or error
        if failure:
            raise failure
        return not self.decisive


class Conditional(Node):
    def __init__(self, condition: Node, chosen: Node, other: Node) -> None:
        self.condition, self.chosen, self.other = condition, chosen, other

    def run(self, frame: EvalFrame) -> Any:
        branch = self.chosen if truth(self.condition.run(frame)) else self.other
        frame.meter.left += isinstance(branch, Reference)
        return branch.run(frame)


class Fallback(Node):
    """`a.or(b)` and `a.orValue(b)`, which run `b` only when `a` is empty."""

    def __init__(self, first: Node, second: Node, unwraps: bool) -> None:
        self.first, self.second, self.unwraps = first, second, unwraps

    def run(self, frame: EvalFrame) -> Any:
        first = self.first.run(frame)
        if type(first) is not Optional:  # cel-go gives it as it is, and Kyverno's own policies rely on that
            return first
        if not first.present:
            return self.second.run(frame)
        return first.value if self.unwraps else first


class Apply(Node):
    """An operator or a function. `call` takes the meter, then the arguments."""

    def __init__(self, name: str, call: Callable[..., Any], args: list[Node]) -> None:
        self.name, self.call, self.args = name, call, args

    def run(self, frame: EvalFrame) -> Any:
        args = self.args
        if len(args) == 2:
            return self.call(frame.meter, args[0].run(frame), args[1].run(frame))
        return self.call(frame.meter, *[argument.run(frame) for argument in args])
