"""Exemptions: an exempted finding stays, as a warning with its reason, until the exemption expires."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from datetime import date

from crdgate.config import Exemption
from crdgate.findings import Finding
from crdgate.objects import Manifest
from crdgate.verdict.severities import names_rule


class Exemptions:
    def __init__(self, exemptions: Sequence[Exemption], today: date, file: str) -> None:
        self._all, self._today, self._file = exemptions, today, file
        self._used: set[Exemption] = set()

    def apply(self, finding: Finding) -> Finding:
        matches = [each for each in self._all if covers(each, finding)]
        self._used.update(matches)
        if live := next((each for each in matches if not has_expired(each, self._today)), None):
            return dataclasses.replace(finding, severity="warning", downgrade="exempted", exempt=live.reason)
        if matches:  # the baseline passed thanks to the exemption, so it cannot hand the finding down
            advice = f"{finding.help} Its exemption expired on {matches[0].expires}.".lstrip()
            return dataclasses.replace(finding, new=True, help=advice)
        return finding

    def findings(self, written: Sequence[Exemption], saw_everything: bool) -> Iterator[Finding]:
        """About the exemptions `written` in the commit. One is unused only when the whole repository was checked."""
        unused = set(self._all) - self._used
        for each in written:
            if has_expired(each, self._today):
                message = f"The exemption from {each.rule} expired on {each.expires}."
                yield self._about(each, "settings.exemption-expired", message, "Remove it, or give it a new date.")
            elif saw_everything and each in unused:
                message = f"The exemption from {each.rule} matches no finding."
                advice = "Remove it, unless it waits for a change that is yet to merge."
                yield self._about(each, "settings.exemption-unused", message, advice)

    def _about(self, exemption: Exemption, rule: str, message: str, advice: str) -> Finding:
        return Finding(
            rule=rule, severity="warning", file=self._file, line=exemption.line, message=message, help=advice
        )


def has_expired(exemption: Exemption, today: date) -> bool:
    return exemption.expires is not None and exemption.expires < today


def spares(exemption: Exemption, rule: str, target: str | None, manifest: Manifest) -> bool:
    """Whether it names this rule and this object, whatever the field."""
    named = (exemption.kind, exemption.name, exemption.namespace, exemption.target)
    own = (manifest.kind, manifest.name, manifest.namespace, target)
    return names_rule(exemption.rule, rule) and all(one in (None, other) for one, other in zip(named, own, strict=True))


def covers(exemption: Exemption, finding: Finding) -> bool:
    if not names_rule(exemption.rule, finding.rule):
        return False
    if any(
        getattr(exemption, key) not in (None, getattr(finding, key)) for key in ("kind", "name", "namespace", "target")
    ):
        return False
    field = exemption.field
    return field is None or finding.field == field or (finding.field or "").startswith((f"{field}.", f"{field}["))
