"""Writes a Python function for an expression that runs often.

The function is optimistic: it gives the interpreter's answer, or raises, and then the interpreter decides. So it
absorbs no errors, and counts cost only roughly. Nothing of the expression's text is in the source written here:
every name, literal and function is passed in as a numbered constant.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any

from crdgate.cel import operators
from crdgate.cel.cost import Meter
from crdgate.cel.errors import CostExceeded
from crdgate.cel.macros import Macro
from crdgate.cel.nodes import Apply, Conditional, Constant, Fallback, Has, Index, Local, Logic, Node, Variable
from crdgate.cel.values import InvalidValue, Optional, checked_int

Generated = Callable[[Meter, Mapping[str, Any]], Any]
Code = tuple[str, type | None]  # Python source, and its value's type where that is certain

_MAX_DEPTH, _MAX_NODES = 30, 3000  # well inside Python's own limits
_COMPARISONS = {"_==_": "==", "_!=_": "!=", "_<_": "<", "_<=_": "<=", "_>_": ">", "_>=_": ">="}
_STRING_TESTS = {"startsWith": "{}.startswith({})", "endsWith": "{}.endswith({})", "contains": "({}.find({}) >= 0)"}
_LOOPS = {
    "all": ("all({condition} {loop})", bool),
    "exists": ("any({condition} {loop})", bool),
    "exists_one": ("(sum([{condition} {loop}]) == 1)", bool),
    "existsOne": ("(sum([{condition} {loop}]) == 1)", bool),
    "filter": ("[{first} {loop} if {condition}]", list),
    "map": ("[{body} {loop} if {condition}]", list),
    "transformList": ("[{body} {loop} if {condition}]", list),
    "transformMap": ("{{{first}: {body} {loop} if {condition}}}", dict),
}


class _Unsupported(Exception):
    pass


def generate(root: Node) -> tuple[Generated, int] | None:
    """Returns the function and the rough cost of a call, or None if only the interpreter can run the expression."""
    writer = Writer()
    try:
        source = writer.function(root)
    except _Unsupported:
        return None
    namespace = {f"k{number}": value for number, value in enumerate(writer.constants)}
    return eval(_compiled(source), namespace | _RUNTIME), writer.count


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    return compile(source, "<cel>", "eval")


def _items(meter: Meter, source: Any, cost: int) -> Iterable[Any]:
    meter.left -= len(source) * cost
    if meter.left < 0 or type(source) is str or type(source) is bytes:
        raise CostExceeded
    return source  # type: ignore[no-any-return]


def _pairs(meter: Meter, source: Any, cost: int) -> Iterable[tuple[Any, Any]]:
    items = _items(meter, source, cost)
    return enumerate(items) if isinstance(source, list) else [(key, source[key]) for key in items]


def _equals(meter: Meter, left: Any, right: Any) -> bool:
    kind = type(left)
    if kind is type(right) and (kind is int or kind is bool or (kind is str and len(left) < 1000)):
        return left == right  # type: ignore[no-any-return]
    return operators.equals(meter, left, right)


def _has(container: Mapping[str, Any], field: str) -> bool:
    if (value := container.get(field)) is None:
        return field in container
    if type(value) is InvalidValue:
        raise TypeError
    return True


def _field_or(container: Any, field: str, default: Any) -> Any:
    """`a.?b.orValue(c)`, without making the optional."""
    if type(container) is dict and type(value := container.get(field, default)) is not InvalidValue:
        return value
    found = operators.optional_index(container, field)
    return found.value if found.present else default


_RUNTIME: dict[str, Any] = {
    "__builtins__": {"all": all, "any": any, "len": len, "sum": sum},
    "as_optional": operators.as_optional,
    "checked_int": checked_int,
    "equals": _equals,
    "field_or": _field_or,
    "has": _has,
    "index": operators.index,
    "items": _items,
    "optional_index": operators.optional_index,
    "pairs": _pairs,
    "truth": operators.truth,
}


class Writer:
    def __init__(self) -> None:
        self.constants: list[Any] = []
        self.count = self.depth = self.loops = 0

    def function(self, root: Node) -> str:
        return f"lambda m, b: {self.write(root)[0]}"

    def constant(self, value: Any) -> str:
        self.constants.append(value)
        return f"k{len(self.constants) - 1}"

    def write(self, node: Node) -> Code:
        self.count += 1
        self.depth += 1
        if self.depth > _MAX_DEPTH or self.count > _MAX_NODES:
            raise _Unsupported
        code = self._write(node)
        self.depth -= 1
        return code

    def condition(self, node: Node) -> str:
        source, kind = self.write(node)
        return source if kind is bool else f"truth({source})"

    def _write(self, node: Node) -> Code:
        match node:
            case Constant():
                return self.constant(node.value), type(node.value)
            case Index():
                return self._index(node)
            case Variable():
                return f"b[{self.constant(node.name)}]", None
            case Local():
                return f"v{node.slot:d}", None
            case Apply():
                return self._apply(node)
            case Has():
                operand, kind = self.write(node.operand)
                field = self.constant(node.field)
                if kind is Optional:
                    return f"optional_index({operand}, {field}).present", bool
                return f"has({operand}, {field})", bool
            case Logic():
                return f"({(' or ' if node.decisive else ' and ').join(map(self.condition, node.terms))})", bool
            case Conditional():
                (chosen, kind), (other, other_kind) = self.write(node.chosen), self.write(node.other)
                return (
                    f"({chosen} if {self.condition(node.condition)} else {other})",
                    kind if kind is other_kind else None,
                )
            case Fallback(
                first=Index(optional=True, key=Constant(value=str())) as field, second=Constant(), unwraps=True
            ):
                operand, name = self.write(field.operand)[0], self.write(field.key)[0]
                self.count += 1
                return f"field_or({operand}, {name}, {self.write(node.second)[0]})", None
            case Fallback():
                first, second = self.write(node.first)[0], self.write(node.second)[0]
                taken = "o.value" if node.unwraps else "o"
                return f"(lambda o: {taken} if o.present else {second})(as_optional({first}))", None
            case Macro() if node.name in _LOOPS:
                return self._loop(node)
        raise _Unsupported

    def _index(self, node: Index) -> Code:
        (operand, kind), (key, key_kind) = self.write(node.operand), self.write(node.key)
        if node.optional or kind is Optional:
            return f"optional_index({operand}, {key})", Optional
        return f"{operand}[{key}]" if key_kind is str and kind is None else f"index({operand}, {key})", None

    def _loop(self, node: Macro) -> Code:
        source, before = self.write(node.source)[0], self.count
        self.loops += 1
        condition = "True" if node.condition is None else self.condition(node.condition)
        body = "" if node.body is None else self.write(node.body)[0]
        self.loops -= 1
        names = [f"v{slot:d}" for slot in node.slots]
        walk = "items" if len(names) == 1 else "pairs"
        loop = f"for {', '.join(names)} in {walk}(m, {source}, {self.count - before + 13:d})"
        template, kind = _LOOPS[node.name]
        return template.format(condition=condition, body=body, loop=loop, first=names[0]), kind

    def _apply(self, node: Apply) -> Code:
        name = node.name
        if node.call is operators.invert:
            return f"(not {self.condition(node.args[0])})", bool
        written = [self.write(argument) for argument in node.args]
        args, kinds = [source for source, _ in written], [kind for _, kind in written]
        if node.call is operators.size:
            return f"len({args[0]})", int
        if name in _COMPARISONS:
            is_equality = name in ("_==_", "_!=_")
            if kinds == [int, int] or (is_equality and (str in kinds or kinds == [bool, bool])):
                return f"({args[0]} {_COMPARISONS[name]} {args[1]})", bool
            if is_equality:
                return f"({'not ' * (name == '_!=_')}equals(m, {args[0]}, {args[1]}))", bool
        if name in ("_+_", "_-_") and kinds == [int, int]:
            return f"checked_int({args[0]} {name[1]} {args[1]})", int
        # In a loop, reading a long string has to be paid for.
        if name in _STRING_TESTS and kinds[1] is str and not self.loops:
            return _STRING_TESTS[name].format(*args), bool
        call = f"{self.constant(node.call)}({', '.join(['m', *args])})"
        if name in _COMPARISONS or name in _STRING_TESTS or name in ("@in", "matches"):
            return call, bool
        return call, kinds[0] if name in ("_+_", "_-_") and kinds[0] is int else None
