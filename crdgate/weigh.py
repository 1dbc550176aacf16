"""The last word on each finding: the severities and exemptions of the repository and of the organisation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from crdgate.config import SETTINGS_FILE, Exemption, Settings
from crdgate.findings import Finding
from crdgate.inputs import Input
from crdgate.policy.files import PolicyFiles
from crdgate.rulebook import Rulebook
from crdgate.verdict.exemptions import Exemptions, has_expired
from crdgate.verdict.severities import with_severities


@dataclass(frozen=True)
class Governing:
    """What holds in a run. Under a trusted base that is not what the commit itself proposes."""

    settings: Settings
    rulebook: Rulebook
    proposed: Settings
    proposed_policies: PolicyFiles


def weigh(
    findings: Iterable[Finding], governing: Governing, repository: Input, earlier: Sequence[Exemption] = ()
) -> list[Finding]:
    """`earlier` are the baseline's exemptions: deleting an expired one does not hand its findings down."""
    settings, rulebook, file = governing.settings, governing.rulebook, repository.shown(SETTINGS_FILE)
    lapsed = [each for each in earlier if has_expired(each, rulebook.today)]
    exemptions = Exemptions([*settings.exemptions, *lapsed], rulebook.today, file)
    theirs, ours = _graded(list(findings), settings, rulebook)
    weighed = [*theirs, *map(exemptions.apply, ours)]
    # These are about the commit's own file, or the commit that mends it could not pass.
    about = [
        *exemptions.findings(governing.proposed.exemptions, "" in repository.paths),
        *_unknown_rules(governing, file),
    ]
    theirs, ours = _graded(about, settings, rulebook)
    return [*weighed, *theirs, *ours]


def _graded(findings: list[Finding], settings: Settings, rulebook: Rulebook) -> tuple[list[Finding], list[Finding]]:
    """The findings of the organisation's rules, and of the others, each with its severity."""
    fixed = {rule for rule in {finding.rule for finding in findings} if rulebook.is_the_organisations(rule)}
    theirs = with_severities((each for each in findings if each.rule in fixed), rulebook.organisation_rules)
    ours = with_severities((each for each in findings if each.rule not in fixed), settings.rules)
    return list(theirs), list(ours)


def _unknown_rules(governing: Governing, file: str) -> Iterator[Finding]:
    rulebook = replace(governing.rulebook, repository=governing.proposed_policies)
    for rule in governing.proposed.rules:
        if not rulebook.knows(rule):
            message, advice = f"`rules` names {rule}, which is no rule.", "`crdgate explain` lists the rules."
            yield Finding(rule="settings.unknown-rule", severity="warning", file=file, message=message, help=advice)
