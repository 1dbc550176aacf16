"""Exemptions: an exempted finding stays, as a warning with its reason, until the exemption expires."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from datetime import date

from crdgate.config import Exemption
from crdgate.findings import Finding
from crdgate.verdict.severities import names_rule


class Exemptions:
    def __init__(self, exemptions: Sequence[Exemption], today: date, file: str) -> None:
        self._all, self._file = exemptions, file
        self._expired = [each for each in exemptions if each.expires is not None and each.expires < today]
        self._used: set[int] = set()

    def apply(self, finding: Finding) -> Finding:
        matches = [each for each in self._all if _covers(each, finding)]
        self._used.update(map(id, matches))
        if live := next((each for each in matches if each not in self._expired), None):
            return dataclasses.replace(finding, severity="warning", exempt=live.reason)
        if matches:  # the baseline passed thanks to the exemption, so it cannot hand the finding down
            advice = f"{finding.help} Its exemption expired on {matches[0].expires}.".lstrip()
            return dataclasses.replace(finding, new=True, help=advice)
        return finding

    def findings(self, saw_everything: bool) -> Iterator[Finding]:
        """About the exemptions themselves. One counts as unused only when the whole repository was checked."""
        for each in self._all:
            if each in self._expired:
                message = f"The exemption from {each.rule} expired on {each.expires}."
                yield self._about(each, "settings.exemption-expired", message, "Remove it, or give it a new date.")
            elif saw_everything and id(each) not in self._used:
                message = f"The exemption from {each.rule} matches no finding."
                advice = "Remove it, unless it waits for a change that is yet to merge."
                yield self._about(each, "settings.exemption-unused", message, advice)

    def _about(self, exemption: Exemption, rule: str, message: str, advice: str) -> Finding:
        return Finding(
            rule=rule, severity="warning", file=self._file, line=exemption.line, message=message, help=advice
        )


def _covers(exemption: Exemption, finding: Finding) -> bool:
    if not names_rule(exemption.rule, finding.rule):
        return False
    if any(
        getattr(exemption, key) not in (None, getattr(finding, key)) for key in ("kind", "name", "namespace", "target")
    ):
        return False
    field = exemption.field
    return field is None or finding.field == field or (finding.field or "").startswith((f"{field}.", f"{field}["))
