"""The type checker: labels a syntax tree with types and overloads, or raises the first type error."""

from crdgate.cel.ast import Call, Entry, Expr, Ident, ListExpr, Literal, MapExpr, Select, dotted_name
from crdgate.cel.errors import CelUnknownName
from crdgate.cel.typecheck.signatures import functions
from crdgate.cel.typecheck.types import (
    BOOL,
    BYTES,
    DOUBLE,
    DYN,
    INT,
    NULL,
    STRING,
    UINT,
    Bindings,
    CelTypeError,
    CelUndefinedField,
    Type,
    Typed,
    list_of,
    map_of,
    most_general,
    optional_of,
)
from crdgate.cel.values import RESERVED, TYPE_IDENTIFIERS, UInt

_OPTIONALS_SINCE, _RESERVED_FIELDS_SINCE = 28, 31
_LARGEST_TYPE = 2_000
_LITERALS = {bool: BOOL, int: INT, UInt: UINT, float: DOUBLE, str: STRING, bytes: BYTES, type(None): NULL}
_TYPE_PACKAGES = ("google.protobuf.", "kubernetes.", "net.IP", "net.CIDR")
# By name and number of arguments: how many variables it binds, and the first environment to have it.
_MACROS = {
    **{(name, 2): (1, 0) for name in ("all", "exists", "exists_one", "map", "filter")},
    ("map", 3): (1, 0),
    **{(name, 2): (1, 28) for name in ("optMap", "optFlatMap")},
    **{(name, 3): (2, 32) for name in ("all", "exists", "exists_one", "existsOne")},
    **{(f"transform{what}", count): (2, 32) for what in ("List", "Map", "MapEntry") for count in (3, 4)},
    ("sortBy", 2): (1, 34),
}


class CelTooNew(CelTypeError):
    """The expression needs the CEL environment of a later Kubernetes version."""

    def __init__(self, what: str, since: int, offset: int) -> None:
        super().__init__(f"{what} is too new", offset)
        self.what, self.since = what, since


def check_types(tree: Expr, variables: dict[str, Type], minor: int) -> tuple[Typed, frozenset[str]]:
    """Returns the typed tree, and the variables that it reads."""
    checker = _TypeChecker(variables, minor)
    typed = checker.check(tree, {})
    resolve = checker.bindings.resolve
    for node in typed.walk():
        node.type = resolve(node.type, final=True)
        if node.entry_types:
            node.entry_types = tuple(resolve(kind, final=True) for kind in node.entry_types)
    return typed, frozenset(checker.used)


class _TypeChecker:
    def __init__(self, variables: dict[str, Type], minor: int) -> None:
        self.variables, self.minor = variables, minor
        self.bindings, self.functions = Bindings(), functions()
        self.used: set[str] = set()

    def check(self, node: Expr, scope: dict[str, Type]) -> Typed:
        if isinstance(node, Literal):
            return Typed("literal", _LITERALS[type(node.value)], node.offset, value=node.value)
        if isinstance(node, Ident):
            return self._name(node, scope)
        if isinstance(node, Select):
            return self._select(node, scope)
        if isinstance(node, Call):
            return self._call(node, scope)
        if isinstance(node, ListExpr | MapExpr):
            return self._aggregate(node, scope)
        if node.type_name.startswith(_TYPE_PACKAGES):
            return Typed(
                "list", DYN, node.offset, parts=tuple(self.check(entry.value, scope) for entry in node.entries)
            )
        raise CelTypeError(f"there is no type `{node.type_name}`", node.offset)

    def _require(self, what: str, since: int, offset: int) -> None:
        if self.minor < since:
            raise CelTooNew(what, since, offset)

    def _expect(self, node: Typed, wanted: Type, what: str) -> Type:
        if not self.bindings.assign([wanted], [node.type]):
            raise CelTypeError(f"{what} must be {wanted}, not {self.bindings.resolve(node.type)}", node.offset)
        return self.bindings.resolve(wanted)

    def _name(self, node: Ident, scope: dict[str, Type]) -> Typed:
        if kind := scope.get(node.name) or self.variables.get(node.name):
            self.used.add(node.name)
        elif node.name in TYPE_IDENTIFIERS:
            kind = Type("type", (Type(node.name),))
        else:
            raise CelTypeError(f"there is no variable `{node.name}`", node.offset)
        return Typed("name", kind, node.offset, node.name)

    def _select(self, node: Select, scope: dict[str, Type]) -> Typed:
        name = dotted_name(node) or ""
        if name.startswith(_TYPE_PACKAGES) and name.partition(".")[0] not in scope:
            return Typed("name", Type("type", (DYN,)), node.offset, name)
        operand = self.check(node.operand, scope)
        holder = self.bindings.resolve(operand.type)
        if wrapped := holder.name == "optional":
            holder = holder.params[0]
        kind = self._field_type(holder, node)
        if node.optional:
            self._require("`.?`", _OPTIONALS_SINCE, node.offset)
            return Typed("call", optional_of(kind), node.offset, "_?._", (operand,))
        return Typed("select", optional_of(kind) if wrapped else kind, node.offset, node.field, (operand,))

    def _field_type(self, holder: Type, node: Select) -> Type:
        if holder.name == "map":
            return holder.params[1]
        if holder.declared is None:
            if holder != DYN and not holder.is_variable:
                raise CelTypeError(f"a value of type {holder} has no field `{node.field}`", node.offset)
            self.bindings.assign([DYN], [holder])
            return DYN
        fields = holder.declared.fields
        if node.field in RESERVED and (escaped := f"__{node.field}__") in fields:
            self._require(f"`{node.field}` in place of `{escaped}`", _RESERVED_FIELDS_SINCE, node.offset)
            return fields[escaped].type
        if node.field not in fields:
            raise CelUndefinedField(node.field, list(fields), node.offset)
        return fields[node.field].type

    def _call(self, node: Call, scope: dict[str, Type]) -> Typed:
        name, target = node.function, node.target
        if target is None and name == "has" and len(node.args) == 1:
            if not isinstance(tested := node.args[0], Select) or tested.optional:
                raise CelTypeError("has() takes a field, as in has(self.name)", node.offset)
            return Typed("has", BOOL, node.offset, parts=self._select(tested, scope).parts)
        if target is not None and (name, len(node.args)) in _MACROS:
            return self._macro(node, self.check(target, scope), scope)
        if target is not None and (qualified := f"{dotted_name(target)}.{name}") in self.functions:
            name, target = qualified, None
        if name not in self.functions:
            raise CelUnknownName(f"there is no function `{name}` that takes these arguments", node.offset)
        parts = tuple(self.check(part, scope) for part in (node.args if target is None else (target, *node.args)))
        return self._resolve(Typed("call", DYN, node.offset, name, parts), member=target is not None)

    def _resolve(self, call: Typed, *, member: bool) -> Typed:
        given, bindings = [part.type for part in call.parts], self.bindings
        candidates = [o for o in self.functions[call.name] if o.member == member and len(o.params) == len(given)]
        results: list[Type] = []
        for overload in candidates:
            signature = [*overload.params, overload.result]
            *params, result = bindings.instantiate(signature) if overload.generic else signature
            if (overload.since <= self.minor or not results) and bindings.assign(given, params):
                if overload.since > self.minor:
                    raise CelTooNew(self._describe(call, member), overload.since, call.offset)
                call.overloads += (overload,)
                results.append(bindings.resolve(result))
        if not results:
            raise CelTypeError(f"{self._describe(call, member)} is not defined", call.offset)
        call.type = results[0] if len(set(results)) == 1 else DYN
        return call

    def _describe(self, call: Typed, member: bool) -> str:
        types = [str(self.bindings.resolve(part.type)) for part in call.parts]
        if member:
            return f"`{types[0]}.{call.name}({', '.join(types[1:])})`"
        if call.name[0].isalpha():
            return f"`{call.name}({', '.join(types)})`"
        form = {"@in": "_ in _", "_?_:_": "_ ? _ : _"}.get(call.name, call.name)
        if form[0] == form[-1] == "_" and " " not in form:
            form = f"_ {form[1:-1]} _"
        return f"`{form.replace('_', '{}').format(*types)}`"

    def _aggregate(self, node: ListExpr | MapExpr, scope: dict[str, Type]) -> Typed:
        parts, types = [], []
        for entry in node.entries:
            if entry.key is not None:
                parts.append(self.check(entry.key, scope))
                types.append(parts[-1].type)
            parts.append(self.check(entry.value, scope))
            types.append(self._entry_type(entry, parts[-1]))
        if isinstance(node, ListExpr):
            kind = list_of(self._join(types))
        else:
            kind = map_of(self._join(types[::2]), self._join(types[1::2]))
        # Nested macros can double a type at each level.
        if types and len(str(self.bindings.resolve(kind))) > _LARGEST_TYPE:
            kind = Type(kind.name, (DYN,) * len(kind.params))
        return Typed(kind.name, kind, node.offset, parts=tuple(parts), entry_types=tuple(types))

    def _entry_type(self, entry: Entry, value: Typed) -> Type:
        if not entry.optional:
            return value.type
        self._require("an entry marked `?`", _OPTIONALS_SINCE, value.offset)
        return self._expect(value, optional_of(self.bindings.fresh()), "an entry marked `?`").params[0]

    def _join(self, types: list[Type]) -> Type:
        joined = types[0] if types else self.bindings.fresh()
        for kind in types[1:]:
            joined = most_general(joined, kind) if self.bindings.assign([joined], [kind]) else DYN
        return joined

    def _macro(self, node: Call, over: Typed, scope: dict[str, Type]) -> Typed:
        name = node.function
        count, since = _MACROS[name, len(node.args)]
        self._require(f"`{name}`" + " with two variables" * (count == 2), since, node.offset)
        binds = tuple(arg.name for arg in node.args[:count] if isinstance(arg, Ident))
        if len(set(binds)) != count:
            raise CelTypeError(f"`{name}` must begin with the name of each variable, once", node.offset)
        bound = self._bound_types(name, over, count)
        inner = {**scope, **dict(zip(binds, bound, strict=True))}
        bodies = [self.check(arg, inner) for arg in node.args[count:]]
        last = bodies[-1]
        tests = name in ("all", "exists", "exists_one", "existsOne")
        if tests or name == "filter" or len(bodies) == 2:
            self._expect(bodies[0], BOOL, f"the condition of `{name}`")
        if tests:
            kind = BOOL
        elif name in ("filter", "sortBy"):
            kind = list_of(bound[0])
        elif name == "optMap":
            kind = optional_of(last.type)
        elif name == "optFlatMap":
            kind = self._expect(last, optional_of(self.bindings.fresh()), "the result of `optFlatMap`")
            kind = DYN if last.type == DYN else kind
        elif name == "transformMap":
            kind = map_of(bound[0], last.type)
        elif name == "transformMapEntry":
            kind = self._expect(last, map_of(self.bindings.fresh(), self.bindings.fresh()), "the entry")
        else:
            kind = list_of(last.type)
        return Typed("macro", self.bindings.resolve(kind), node.offset, name, (over, *bodies), binds=binds)

    def _bound_types(self, macro: str, over: Typed, count: int) -> tuple[Type, ...]:
        if macro.startswith("opt"):
            return self._expect(over, optional_of(self.bindings.fresh()), f"the receiver of `{macro}`").params
        kind = self.bindings.resolve(over.type)
        if kind.name == "list":
            return (INT, *kind.params)[-count:]
        if kind.name == "map":
            return kind.params[:count]
        if kind != DYN and not kind.is_variable:
            raise CelTypeError(f"`{macro}` needs a list or a map, not {kind}", over.offset)
        self.bindings.assign([DYN], [kind])
        return (DYN,) * count
