"""Runs packs over the objects of one target."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from datetime import date
from typing import TYPE_CHECKING

from crdgate.findings import Finding, Problem
from crdgate.policy.neighbours import Neighbours

if TYPE_CHECKING:
    from crdgate.policy.model import Case, Pack, Rule
    from crdgate.policy.subject import Subject, World


class Policies:
    def __init__(self, packs: Iterable[Pack], world: World, today: date) -> None:
        self._packs, self._world, self._today = list(packs), world, today
        self._neighbours = Neighbours(world)
        self._by_kind: dict[tuple[str, str], list[tuple[Rule, Case]]] = {}

    def applies_to(self, group: str, kind: str) -> bool:
        return bool(self._cases_for(group, kind))

    def check(self, subject: Subject) -> list[Problem]:
        from crdgate.policy.verdicts import judge

        cases = self._cases_for(subject.manifest.group, subject.manifest.kind)
        subject = self._comparable(subject)
        matching = [(rule, case) for rule, case in cases if case.match.takes_object(subject)]
        return judge(subject, matching, self._neighbours, self._today)

    def dead_rules(self) -> list[Finding]:
        """Built-in packs span many releases of an operator, so they are never reported."""
        cases = self._cases(pack for pack in self._packs if not pack.builtin)
        if not cases:
            return []
        from crdgate.policy.dead import dead_parts

        return list(dict.fromkeys(finding for rule, case in cases for finding in dead_parts(rule, case, self._world)))

    def _cases_for(self, group: str, kind: str) -> list[tuple[Rule, Case]]:
        if (group, kind) not in self._by_kind:
            cases = self._cases(self._packs)
            self._by_kind[group, kind] = [(rule, case) for rule, case in cases if case.match.takes_kind(group, kind)]
        return self._by_kind[group, kind]

    def _cases(self, packs: Iterable[Pack]) -> list[tuple[Rule, Case]]:
        cases = ((rule, case) for pack in packs for rule in pack.rules for case in rule.cases)
        return [(rule, case) for rule, case in cases if case.match.takes("target", self._world.target or "")]

    def _comparable(self, subject: Subject) -> Subject:
        """An object that a webhook converts from another version may keep its fields anywhere. Admission says so."""
        manifest = subject.manifest
        if subject.old is None or subject.old.get("apiVersion") == manifest.api_version:
            return subject
        crd = self._world.cluster.catalog.crd(manifest.group, manifest.kind)
        return subject if crd and not crd.converts_by_webhook else dataclasses.replace(subject, old=None)
