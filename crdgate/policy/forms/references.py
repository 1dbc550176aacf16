"""Forms about fields that name other objects: `sameNamespace` and `references`."""

from collections.abc import Iterator

from crdgate.admission.messages import show
from crdgate.core.findings import format_path
from crdgate.policy.forms.base import NAMESPACE_UNKNOWN, CaseInput, Form, PathsForm, Violation
from crdgate.policy.paths import FieldValue, Pattern, bind, find_fields, root_of
from crdgate.policy.subject import Subject, show_masked
from crdgate.policy.syntax import FieldRef, field_ref, item_documents
from crdgate.source.manifests import Document

_ELSEWHERE = "It may live in another repository, so this only warns."


class SameNamespace(PathsForm):
    def check_field(self, subject: Subject, field: FieldValue, when: str) -> Violation | None:
        if not subject.namespaced or type(field.value) is not str or field.value in ("", subject.manifest.namespace):
            return None
        lead = f"{format_path(field.path)} is {show_masked(subject, field.path, field.value)}, but must be"
        own = f"the {subject.manifest.kind}'s own namespace"
        if subject.namespace is None:
            return Violation(field.path, f"{lead} {own}{when}. That is only set at apply time, and may differ.", True)
        return Violation(field.path, f"{lead} {own}, {show(subject.namespace)}{when and ',' + when}.")


class References(Form):
    def __init__(self, source: Document) -> None:
        self._group, self._kind = source.value.get("group", ""), source.value["kind"]
        self._name = field_ref(source.child(("path",)))
        self._namespaces = list(map(field_ref, item_documents(source, "namespacePath")))

    def fields(self) -> list[FieldRef]:
        return [self._name, *self._namespaces]

    def other_kinds(self) -> list[tuple[str, str]]:
        return [(self._group, self._kind)]

    def triggers(self) -> list[Pattern]:
        return [self._name.patterns[0]]

    def check(self, inputs: CaseInput) -> Iterator[Violation]:
        for field, _ in inputs.select(self._name.patterns[0]):
            if type(field.value) is str and field.value and (violation := self._check_field(inputs, field)):
                yield violation

    def _check_field(self, inputs: CaseInput, field: FieldValue) -> Violation | None:
        names = inputs.context.names(self._group, self._kind)
        namespaced = inputs.context.is_namespaced(self._group, self._kind)
        namespace = self._namespace(inputs.subject, field) if namespaced else None
        in_namespace = names.get(namespace, set())
        if field.value in in_namespace:
            return None
        place = f" in {show(namespace)}" if namespace else ""
        named = f"{self._kind} {show_masked(inputs.subject, field.path, field.value)}{place}"
        message = f"{format_path(field.path)} names the {named}, which is not among this target's manifests."
        if namespaced and (namespace is None or field.value in names.get(None, ())):
            return Violation(field.path, message, caveat=NAMESPACE_UNKNOWN)
        is_certain = bool(in_namespace) and not any("${" in name for name in in_namespace)
        return Violation(field.path, message, caveat="" if is_certain else _ELSEWHERE)

    def _namespace(self, subject: Subject, name: FieldValue) -> str | None:
        for ref in self._namespaces:
            for field in find_fields(root_of(subject), bind(ref.patterns[0], self._name.patterns[0], name.path)):
                if type(field.value) is str and field.value:
                    return field.value
        return subject.namespace
