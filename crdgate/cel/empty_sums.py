"""The sum of an empty list is the zero of its items' type, which the server knows from checking types.

Here it is the int 0 until it is used. The expression passed the server's check, so the use tells the type.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from crdgate.cel.cost import Meter
from crdgate.cel.nodes import Apply, Choice, Node
from crdgate.cel.values import Duration, Timestamp, UInt

_ZEROS = {float: 0.0, UInt: UInt(0), Duration: Duration(0), Timestamp: Duration(0)}
_BINARY = frozenset("_==_ _!=_ _<_ _<=_ _>_ _>=_ _+_ _-_ _*_ _/_ _%_".split())
_OF_A_DURATION = frozenset(("getHours", "getMinutes", "getSeconds", "getMilliseconds"))
_NAME = "use of a sum"


def with_typed_zeros(node: Node) -> Node:
    if not isinstance(node, Apply) or not any(sums := tuple(map(_may_be_a_sum, node.args))):
        return node
    if node.name in _BINARY:
        return Apply(_NAME, partial(_operate, node.call, sums), node.args)
    if node.name in _OF_A_DURATION and len(sums) == 1:
        return Apply(node.name, partial(_measure, node.call), node.args)
    return node


def _may_be_a_sum(node: Node) -> bool:
    if isinstance(node, Choice):
        return _may_be_a_sum(node.chosen) or _may_be_a_sum(node.other)
    return isinstance(node, Apply) and node.name in ("sum", _NAME)


def _zero_like(value: Any, kind: type) -> Any:
    return _ZEROS.get(kind, 0) if type(value) is int and not value else value


def _operate(call: Callable[..., Any], sums: tuple[bool, ...], meter: Meter, left: Any, right: Any) -> Any:
    left = _zero_like(left, type(right)) if sums[0] else left
    return call(meter, left, _zero_like(right, type(left)) if sums[1] else right)


def _measure(call: Callable[..., Any], meter: Meter, value: Any) -> Any:
    return call(meter, _zero_like(value, Duration))
