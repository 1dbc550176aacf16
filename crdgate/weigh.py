"""The last word on each finding: the severities and exemptions of the repository and of the organisation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from crdgate.config import SETTINGS_FILE, Settings
from crdgate.findings import Finding
from crdgate.inputs import Input
from crdgate.rulebook import Rulebook
from crdgate.verdict.exemptions import Exemptions
from crdgate.verdict.severities import with_severities


def weigh(findings: Iterable[Finding], settings: Settings, rulebook: Rulebook, repository: Input) -> list[Finding]:
    file = repository.shown(SETTINGS_FILE)
    exemptions = Exemptions(settings.exemptions, rulebook.today, file)
    findings = list(findings)
    fixed = {rule for rule in {finding.rule for finding in findings} if rulebook.is_the_organisations(rule)}
    theirs = with_severities((each for each in findings if each.rule in fixed), rulebook.organisation_rules)
    ours = with_severities((each for each in findings if each.rule not in fixed), settings.rules)
    weighed = [*theirs, *map(exemptions.apply, ours)]
    about_settings = [*exemptions.findings("" in repository.paths), *_unknown_rules(settings, rulebook, file)]
    return [*weighed, *with_severities(about_settings, settings.rules)]


def _unknown_rules(settings: Settings, rulebook: Rulebook, file: str) -> Iterator[Finding]:
    for rule in settings.rules:
        if not rulebook.knows(rule):
            message, advice = f"`rules` names {rule}, which is no rule.", "`crdgate explain` lists the rules."
            yield Finding(rule="settings.unknown-rule", severity="warning", file=file, message=message, help=advice)
