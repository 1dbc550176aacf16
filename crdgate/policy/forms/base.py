"""What every form is given, and gives back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from crdgate.admission.messages import listing
from crdgate.core.findings import FieldPath, Severity
from crdgate.policy.match import WhenCondition
from crdgate.policy.paths import FieldValue, Pattern, bound, find_fields, root_of
from crdgate.policy.subject import Neighbours, Subject
from crdgate.policy.syntax import FieldRef, field_ref, item_documents
from crdgate.source.manifests import Document

NAMESPACE: FieldPath = ("metadata", "namespace")
NAMESPACE_UNKNOWN = "This depends on a namespace that is only set at apply time, so it only warns."


class Violation(NamedTuple):
    path: FieldPath
    facts: str
    only_warns: bool = False
    doubt: str = ""  # why it only warns, where the facts do not say
    unresolved: bool = False  # the rule could not be run, and `facts` is the cause


class CaseInput(NamedTuple):
    """One object, put to one case of a rule."""

    subject: Subject
    neighbours: Neighbours
    conditions: tuple[WhenCondition, ...]

    def spots(self, pattern: Pattern, keys: tuple[str, ...] = ()) -> Iterator[tuple[FieldValue, str]]:
        """The places where the conditions hold, each with a clause that says how: ` when spec.mode is "fast"`."""
        for spot in find_fields(root_of(self.subject), pattern, keys):
            if not self.conditions:
                yield spot, ""
                continue
            met = [test.met(self.subject, bound(test.pattern, pattern, spot.path)) for test in self.conditions]
            if all(met):
                yield spot, f" when {listing(filter(None, met), 'and')}"


class Form(ABC):
    severity: ClassVar[Severity] = "error"

    @abstractmethod
    def __init__(self, source: Document) -> None:
        """Raises CouldNotRun at the line of what is wrong."""

    @abstractmethod
    def fields(self) -> list[FieldRef]:
        """The fields that it reads. Raises CouldNotRun for whatever `__init__` left unread and is wrong."""

    def triggers(self) -> list[Pattern]:
        """A new object that has none of these fields cannot break the rule."""
        return [()]

    @abstractmethod
    def check(self, trial: CaseInput) -> Iterator[Violation]: ...

    def neighbours(self) -> list[tuple[str, str]]:
        """The groups and kinds of the other objects that it may read. An answer is kept until one of those changes."""
        return []


class PathsForm(Form):
    """A form that judges each of some paths separately."""

    keys: tuple[str, ...] = ()

    def __init__(self, source: Document) -> None:
        self._fields = list(map(field_ref, item_documents(source)))

    def fields(self) -> list[FieldRef]:
        return self._fields

    def triggers(self) -> list[Pattern]:
        return [field.patterns[0] for field in self._fields]

    def check(self, trial: CaseInput) -> Iterator[Violation]:
        for field in self._fields:
            for spot, when in trial.spots(field.patterns[0], self.keys):
                if breach := self.judge(trial.subject, spot, when):
                    yield breach

    @abstractmethod
    def judge(self, subject: Subject, spot: FieldValue, when: str) -> Violation | None: ...
