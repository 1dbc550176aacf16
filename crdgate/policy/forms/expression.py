"""The `cel` form: a CEL expression, for what the other forms cannot express."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from crdgate.admission.messages import show
from crdgate.cel import Budget, CelCompileError, CelError, CostExceeded, Program, ast, compile_expression
from crdgate.cel.errors import NoSuchKey
from crdgate.cel.parser import parse
from crdgate.config.validation import refusal
from crdgate.core.fields import ABSENT, value_at
from crdgate.core.findings import FieldPath, format_path
from crdgate.policy.forms.base import NAMESPACE_UNKNOWN, CaseInput, Form, Violation
from crdgate.policy.paths import FieldValue, Pattern, Wildcard, is_malformed, reaches, root_of, wildcards
from crdgate.policy.subject import holds_secret, is_secret, with_known_namespace
from crdgate.policy.syntax import FieldRef, as_list, field_ref, item_documents, pattern_at
from crdgate.source.manifests import Document

_EXPRESSIONS = ("expression", "messageExpression", "warnIf")
_OTHERS_UNKNOWN = "This depends on other objects, with values that only the cluster knows, so it only warns."


class _Others(NamedTuple):
    group: str
    kind: str
    namespace_key: str | None  # the field of `self` that says in which namespace to look


class Cel(Form):
    def __init__(self, source: Document) -> None:
        self._source = source
        self._for_each = list(map(field_ref, item_documents(source, "forEach")))
        self._starts = tuple(ref.patterns[0] for ref in self._for_each) or ((),)
        self._keys = tuple(as_list(source.value.get("keys")))
        field = pattern_at(source.child(("field",))) if "field" in source.value else ()
        if wildcards(field):
            raise refusal(source, ("field",), "`field` cannot have a wildcard. Put that part in `forEach`.")
        self._field: FieldPath = tuple(step for step in field if not isinstance(step, Wildcard))
        self._having: FieldPath = (source.value["having"],) if "having" in source.value else ()
        self._others = {
            f"others.{name}": _Others(kind.get("group", ""), kind["kind"], kind.get("namespaceKey"))
            for name, kind in source.value.get("others", {}).items()
        }

    @cached_property
    def _sources(self) -> dict[str, Document]:
        variables = self._source.value.get("variables", {})
        return {f"variables.{name}": self._source.child(("variables", name)) for name in variables} | {
            name: self._source.child((name,)) for name in _EXPRESSIONS if name in self._source.value
        }

    @cached_property
    def _programs(self) -> dict[str, Program]:
        known = ["object", "oldObject", *(("self", "oldSelf") if self._for_each else ()), *self._others]
        programs = {}
        for name, source in self._sources.items():
            try:
                programs[name] = compile_expression(source.value, known)
            except CelCompileError as error:
                near = show(source.value[error.offset :], 40)
                raise refusal(source, (), f"`{name}` is not valid CEL: {error}, at {near}.") from None
            if name not in _EXPRESSIONS:
                known.append(name)
        return programs

    @cached_property
    def _fields(self) -> list[FieldRef]:
        fields = list(self._for_each)
        for key, path in (("field", self._field), ("having", self._having)):
            if path:
                fields.append(FieldRef(tuple((*start, *path) for start in self._starts), self._source.child((key,))))
        for name, program in self._programs.items():
            for root, *steps in _selections(parse(program.source)):
                if root in ("object", "oldObject"):
                    fields.append(FieldRef((tuple(steps),), self._sources[name]))
                elif root in ("self", "oldSelf") and self._for_each:
                    fields.append(FieldRef(tuple((*start, *steps) for start in self._starts), self._sources[name]))
        return fields

    def other_kinds(self) -> list[tuple[str, str]]:
        return [(others.group, others.kind) for others in self._others.values()]

    def fields(self) -> list[FieldRef]:
        return self._fields

    def triggers(self) -> list[Pattern]:
        return [(*start, *self._having) for start in self._starts]

    def check(self, inputs: CaseInput) -> Iterator[Violation]:
        subject = inputs.subject
        starts = [start for start in self._starts if reaches(subject.object, (*start, *self._having))]
        if not starts:
            return
        budget = Budget()
        new = with_known_namespace(subject, subject.object)
        old = subject.old and with_known_namespace(subject, subject.old)
        for start in starts:
            for item, when in inputs.select(start, self._keys):
                if not reaches(item.value, self._having):
                    continue
                bindings = _Bindings(self._programs, self._others, inputs, budget)
                bindings.update(
                    object=new, oldObject=old, self=item.value, oldSelf=None if item.old is ABSENT else item.old
                )
                if subject.namespaced and subject.namespace is None:
                    bindings["object"] = new | {"metadata": _MetadataWithoutNamespace(new["metadata"])}
                if violation := self._check_field(inputs, bindings, item, when):
                    yield violation

    def _check_field(self, inputs: CaseInput, bindings: _Bindings, item: FieldValue, when: str) -> Violation | None:
        path = (*item.path, *self._field)
        try:
            if bindings.truth("expression"):
                return None
            only_warns = "warnIf" in self._programs and bindings.truth("warnIf")
        except (CelError, CostExceeded) as error:
            root = root_of(inputs.subject)
            if any(is_malformed(root, pattern) for field in self._fields for pattern in field.patterns if pattern):
                return None
            cause = "its expression failed" if self._sees_secret(inputs) else str(error)
            lacks_namespace = isinstance(error, NoSuchKey) and error.key == "namespace"
            return Violation(path, cause, caveat=NAMESPACE_UNKNOWN if lacks_namespace else "", unresolved=True)
        message, caveat = None, self._caveat(inputs, bindings)
        if "messageExpression" in self._programs and not self._sees_secret(inputs):
            with suppress(CelError, CostExceeded):  # fall back to the default message
                message = bindings["messageExpression"]
        if type(message) is not str or not message.strip():
            message = f"{format_path(path) or 'This ' + inputs.subject.manifest.kind} breaks this rule{when}."
        return Violation(path, " ".join(message.split()), only_warns, caveat)

    def _caveat(self, inputs: CaseInput, bindings: _Bindings) -> str:
        metadata = bindings["object"]["metadata"]
        if isinstance(metadata, _MetadataWithoutNamespace) and metadata.namespace_read:
            return NAMESPACE_UNKNOWN
        read = (kind for name, kind in self._others.items() if name in bindings)
        return _OTHERS_UNKNOWN if any(inputs.context.has_unknowns(kind.group, kind.kind) for kind in read) else ""

    def _sees_secret(self, inputs: CaseInput) -> bool:
        if is_secret(inputs.subject) or holds_secret([inputs.subject.object, inputs.subject.old]):
            return True
        return any(inputs.context.holds_secret(others.group, others.kind) for others in self._others.values())


class _MetadataWithoutNamespace(dict[str, Any]):
    """Notes whether an expression read the namespace: only then is its result uncertain."""

    namespace_read = False

    def __contains__(self, name: object) -> bool:
        self.namespace_read |= name == "namespace"
        return super().__contains__(name)

    def __missing__(self, name: str) -> Any:
        self.namespace_read |= name == "namespace"
        raise KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


class _Bindings(dict[str, Any]):
    """CEL's variables. A rule's `variables` and `others` are computed only if an expression reads them."""

    def __init__(
        self, programs: dict[str, Program], others: dict[str, _Others], inputs: CaseInput, budget: Budget
    ) -> None:
        self._programs, self._others, self._inputs, self._budget = programs, others, inputs, budget
        self._failures: dict[str, CelError] = {}

    def __missing__(self, name: str) -> Any:
        if name in self._others:
            (group, kind, key), context = self._others[name], self._inputs.context
            namespace = value_at(self["self"], (key,)) if key else None
            if type(namespace) is str:
                return self.setdefault(name, context.objects_in(group, kind, namespace))
            return self.setdefault(name, context.objects(group, kind))
        if name not in self._failures:
            try:
                return self.setdefault(name, self._programs[name].evaluate(self, self._budget))
            except CelError as error:
                self._failures[name] = error
        raise self._failures[name]

    def truth(self, name: str) -> bool:
        value = self[name]
        if type(value) is not bool:
            raise CelError(f"`{name}` gave neither true nor false")
        return value


def _selections(root: ast.Expr) -> Iterator[Pattern]:
    """The longest chains of field selections, such as `object.spec.?size`, each starting with its variable."""
    pending = [root]
    while pending:
        node, steps = pending.pop(), []
        while isinstance(node, ast.Select):
            steps.append(node.field)
            node = node.operand
        if isinstance(node, ast.Ident):
            yield (node.name, *reversed(steps))
        pending += ast.children(node)
