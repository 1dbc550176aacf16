"""Forms about fields that name other objects: `sameNamespace` and `references`."""

from collections.abc import Iterator

from crdgate.admission.messages import show
from crdgate.core.findings import format_path
from crdgate.policy.forms.base import NAMESPACE_UNKNOWN, CaseInput, Form, PathsForm, Violation
from crdgate.policy.paths import FieldValue, Pattern, bound, find_fields, root_of
from crdgate.policy.subject import Subject, shown
from crdgate.policy.syntax import FieldRef, field_ref, item_documents
from crdgate.source.manifests import Document

_ELSEWHERE = "It may live in another repository, so this only warns."


class SameNamespace(PathsForm):
    def judge(self, subject: Subject, spot: FieldValue, when: str) -> Violation | None:
        if not subject.namespaced or type(spot.value) is not str or spot.value in ("", subject.manifest.namespace):
            return None
        lead = f"{format_path(spot.path)} is {shown(subject, spot.path, spot.value)}, but must be"
        own = f"the {subject.manifest.kind}'s own namespace"
        if subject.namespace is None:
            return Violation(spot.path, f"{lead} {own}{when}. That is only set at apply time, and may differ.", True)
        return Violation(spot.path, f"{lead} {own}, {show(subject.namespace)}{when and ',' + when}.")


class References(Form):
    def __init__(self, source: Document) -> None:
        self._group, self._kind = source.value.get("group", ""), source.value["kind"]
        self._name = field_ref(source.child(("path",)))
        self._namespaces = list(map(field_ref, item_documents(source, "namespacePath")))

    def fields(self) -> list[FieldRef]:
        return [self._name, *self._namespaces]

    def neighbours(self) -> list[tuple[str, str]]:
        return [(self._group, self._kind)]

    def triggers(self) -> list[Pattern]:
        return [self._name.patterns[0]]

    def check(self, trial: CaseInput) -> Iterator[Violation]:
        for spot, _ in trial.spots(self._name.patterns[0]):
            if type(spot.value) is str and spot.value and (breach := self._judge(trial, spot)):
                yield breach

    def _judge(self, trial: CaseInput, spot: FieldValue) -> Violation | None:
        names = trial.neighbours.names(self._group, self._kind)
        namespaced = trial.neighbours.is_namespaced(self._group, self._kind)
        namespace = self._namespace(trial.subject, spot) if namespaced else None
        there = names.get(namespace, set())
        if spot.value in there:
            return None
        place = f" in {show(namespace)}" if namespace else ""
        named = f"{self._kind} {shown(trial.subject, spot.path, spot.value)}{place}"
        facts = f"{format_path(spot.path)} names the {named}, which is not among this target's manifests."
        if namespaced and (namespace is None or spot.value in names.get(None, ())):
            return Violation(spot.path, facts, doubt=NAMESPACE_UNKNOWN)
        is_sure = bool(there) and not any("${" in name for name in there)
        return Violation(spot.path, facts, doubt="" if is_sure else _ELSEWHERE)

    def _namespace(self, subject: Subject, name: FieldValue) -> str | None:
        for field in self._namespaces:
            for spot in find_fields(root_of(subject), bound(field.patterns[0], self._name.patterns[0], name.path)):
                if type(spot.value) is str and spot.value:
                    return spot.value
        return subject.namespace
