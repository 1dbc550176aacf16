"""Whether one type may stand for another, binding type variables on the way."""

from collections.abc import Sequence

from crdgate.cel.typecheck.types import DYN, NULL, Type

_NEVER_NULL = frozenset("bool int uint double string bytes list map type".split())


class Bindings:
    def __init__(self) -> None:
        self._bound: dict[str, Type] = {}
        self._undo: list[tuple[str, Type | None]] = []
        self._count = 0

    def fresh(self) -> Type:
        self._count += 1
        return Type(f"?{self._count}")

    def instantiate(self, types: Sequence[Type]) -> list[Type]:
        """A generic signature with variables of its own."""
        self._count += 1
        return [self._renamed(each) for each in types]

    def _renamed(self, kind: Type) -> Type:
        if kind.params:
            return Type(kind.name, tuple(map(self._renamed, kind.params)))
        return Type(f"{kind.name}{self._count}") if kind.is_variable else kind

    def resolve(self, kind: Type, *, final: bool = False) -> Type:
        while kind.name in self._bound:
            kind = self._bound[kind.name]
        if kind.params:
            return Type(kind.name, tuple(self.resolve(each, final=final) for each in kind.params))
        return DYN if final and kind.is_variable else kind

    def assign(self, given: Sequence[Type], wanted: Sequence[Type]) -> bool:
        """Binds nothing unless every pair fits."""
        self._undo.clear()
        if all(map(self._fits, given, wanted)):
            return True
        for name, before in reversed(self._undo):
            if before is None:
                del self._bound[name]
            else:
                self._bound[name] = before
        return False

    def _fits(self, given: Type, wanted: Type) -> bool:
        if given == wanted:
            return True
        if wanted.is_variable:
            if self._bind(wanted, given):
                return True
            if wanted.name in self._bound:
                return False
        if given.is_variable:
            return self._bind(given, wanted)
        if DYN in (given, wanted):
            return True
        if NULL in (given, wanted):
            return _NEVER_NULL.isdisjoint((given.name, wanted.name))
        if given.name != wanted.name or given.declared is not wanted.declared:
            return False
        return given.name == "type" or all(map(self._fits, given.params, wanted.params))

    def _bind(self, variable: Type, kind: Type) -> bool:
        before = self._bound.get(variable.name)
        if before is not None:
            if not self._fits(kind, before):
                return False
            kind = most_general(kind, before)
        if self._occurs(variable, kind):
            return before is not None
        self._undo.append((variable.name, before))
        self._bound[variable.name] = kind
        return True

    def _occurs(self, variable: Type, kind: Type) -> bool:
        if kind.name in self._bound and kind != variable:
            return self._occurs(variable, self._bound[kind.name])
        return kind == variable or any(self._occurs(variable, each) for each in kind.params)


def most_general(one: Type, other: Type) -> Type:
    return one if _covers(one, other) else other


def _covers(one: Type, other: Type) -> bool:
    if one == DYN or one.is_variable:
        return True
    if one.name != other.name or one.declared is not other.declared:
        return False
    return one.name == "type" or all(map(_covers, one.params, other.params))
