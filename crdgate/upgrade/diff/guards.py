"""Tells a new rule that only bears on new fields, which no existing object can break."""

from crdgate.cel import CelCompileError
from crdgate.cel.ast import Call, Expr, Literal, dotted_name, walk
from crdgate.cel.parser import parse
from crdgate.schemas.model import Schema


def holds_without_new_fields(rule: str, old: Schema, new: Schema) -> bool:
    """True for `!has(self.mirror) || ...` when `mirror` is new. The old CRD must have pruned. False when unsure."""
    try:
        tree = parse(rule)
        tested = {name for node in walk(tree) if (name := _tested(node))}
        return _truth(tree, {name for name in tested if _is_absent(name, tested, old, new)}) is True
    except (CelCompileError, RecursionError):
        return False


def _tested(node: Expr) -> str | None:
    if isinstance(node, Call) and node.function == "has" and node.target is None and len(node.args) == 1:
        return dotted_name(node.args[0])
    return None


def _is_absent(name: str, tested: set[str], old: Schema, new: Schema) -> bool:
    reached, *steps = name.split(".")
    if reached not in ("self", "oldSelf") or not steps or steps[0] in ("apiVersion", "kind", "metadata"):
        return False
    for step in steps[:-1]:
        reached += f".{step}"
        before, after = old.properties[step], new.properties[step]
        # Looking into a parent that is not there is an error, and an error refuses the object.
        if not (before and after) or not (reached in tested or step in old.required or step in new.defaulted):
            return False
        if after.default is not None and after.default != before.default:
            return False
        old, new = before, after
    last = steps[-1]
    had_room = old.properties[last] or old.is_map or old.preserves_unknown
    return not had_room and bool(new.properties[last]) and last not in new.defaulted


def _truth(node: Expr, absent: set[str]) -> bool | None:
    """None where it depends on the object."""
    if isinstance(node, Literal):
        return node.value if type(node.value) is bool else None
    if not isinstance(node, Call):
        return None
    if _tested(node) in absent:
        return False
    values = [_truth(argument, absent) for argument in node.args]
    if node.function in ("_||_", "_&&_"):
        decisive = node.function == "_||_"
        return decisive if decisive in values else None if None in values else not decisive
    if node.function == "_?_:_":
        return None if values[0] is None else values[1 if values[0] else 2]
    if None in values:
        return None
    if node.function in ("_==_", "_!=_"):
        return (values[0] == values[1]) == (node.function == "_==_")
    return not values[0] if node.function == "!_" else None
