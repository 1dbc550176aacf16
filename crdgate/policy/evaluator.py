"""Runs packs over the objects of one target."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from datetime import date
from typing import TYPE_CHECKING, Any

from crdgate.core.findings import Finding, Problem
from crdgate.policy.paths import Pattern
from crdgate.policy.subject import Neighbours

if TYPE_CHECKING:
    from crdgate.policy.model import Case, Pack, PackRule
    from crdgate.policy.subject import Subject, TargetContext


class Triggers:
    """Many patterns as one tree, so that one walk finds all that lead to a value."""

    __slots__ = ("_each", "_fields", "_numbers")

    def __init__(self) -> None:
        self._numbers: list[int] = []
        self._fields: dict[str, Triggers] = {}
        self._each: Triggers | None = None

    def add(self, pattern: Pattern, number: int) -> None:
        node = self
        for step in pattern:
            if isinstance(step, str):
                node = node._fields.setdefault(step, Triggers())
            else:  # an index is taken for any item: too many cases do no harm
                node._each = node._each or Triggers()
                node = node._each
        node._numbers.append(number)

    def gather(self, value: Any, found: list[int]) -> None:
        """Adds the number of each pattern that leads to a value, once for each such value."""
        if self._numbers:
            found += self._numbers
        kind, fields, each = type(value), self._fields, self._each
        if kind is dict:
            for name in fields:
                if name in value:
                    fields[name].gather(value[name], found)
        if each is not None and (kind is list or kind is dict):
            for item in value if kind is list else value.values():
                each.gather(item, found)


class PackEvaluator:
    def __init__(self, packs: Iterable[Pack], world: TargetContext, today: date) -> None:
        self._packs, self._world, self._today = list(packs), world, today
        self._neighbours = Neighbours(world)
        self._by_kind: dict[tuple[str, str], list[tuple[PackRule, Case]]] = {}
        self._triggers: dict[tuple[str, str], Triggers] = {}

    def applies_to(self, group: str, kind: str) -> bool:
        return bool(self._cases_for(group, kind))

    def check(self, subject: Subject) -> list[Problem]:
        group, kind = subject.manifest.group, subject.manifest.kind
        cases = self._cases_for(group, kind)
        subject = self._comparable(subject)
        if subject.old is None:
            numbers: list[int] = []
            self._triggers_for(group, kind).gather(subject.object, numbers)
            if not numbers:
                return []
            cases = [cases[number] for number in sorted(set(numbers))]

        from crdgate.policy.violations import judge

        matching = [(rule, case) for rule, case in cases if case.match.takes_object(subject)]
        return judge(subject, matching, self._neighbours, self._today)

    def dependencies(self, group: str, kind: str) -> tuple[list[tuple[str, bool]], set[tuple[str, str]]]:
        """The rules for a kind, each with whether its date has come, and the kinds that they read besides."""
        cases = self._cases_for(group, kind)
        rules = [(rule.full_id, (rule.enforce_from or self._today) <= self._today) for rule, _ in cases]
        return rules, {other for _, case in cases for other in case.form.neighbours()}

    def dead_rules(self) -> list[Finding]:
        """Built-in packs span many releases of an operator, so they are never reported."""
        cases = self._cases(pack for pack in self._packs if not pack.builtin)
        if not cases:
            return []
        from crdgate.policy.dead_rules import dead_parts

        return list(dict.fromkeys(finding for rule, case in cases for finding in dead_parts(rule, case, self._world)))

    def _cases_for(self, group: str, kind: str) -> list[tuple[PackRule, Case]]:
        if (group, kind) not in self._by_kind:
            cases = self._cases(self._packs)
            self._by_kind[group, kind] = [(rule, case) for rule, case in cases if case.match.takes_kind(group, kind)]
        return self._by_kind[group, kind]

    def _triggers_for(self, group: str, kind: str) -> Triggers:
        if (triggers := self._triggers.get((group, kind))) is None:
            triggers = Triggers()
            for number, (_, case) in enumerate(self._cases_for(group, kind)):
                for pattern in case.form.triggers():
                    triggers.add(pattern, number)
            self._triggers[group, kind] = triggers
        return triggers

    def _cases(self, packs: Iterable[Pack]) -> list[tuple[PackRule, Case]]:
        cases = ((rule, case) for pack in packs for rule in pack.rules for case in rule.cases)
        return [(rule, case) for rule, case in cases if case.match.takes("target", self._world.target or "")]

    def _comparable(self, subject: Subject) -> Subject:
        """An object that a webhook converts from another version may keep its fields anywhere. Admission says so."""
        manifest = subject.manifest
        if subject.old is None or subject.old.get("apiVersion") == manifest.api_version:
            return subject
        crd = self._world.cluster.catalog.crd(manifest.group, manifest.kind)
        return subject if crd and not crd.converts_by_webhook else dataclasses.replace(subject, old=None)
