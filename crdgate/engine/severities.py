"""The last word on each finding: the `rules` and `exemptions` of the repository and of the organisation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cache

from crdgate.config import Exemption
from crdgate.core.findings import Finding
from crdgate.engine.config import EffectiveConfig
from crdgate.policy.policy_set import deciding_pattern, names_rule
from crdgate.source.inputs import Input
from crdgate.source.objects import Manifest


def apply_severities(findings: Iterable[Finding], config: EffectiveConfig, syncing: bool = False) -> list[Finding]:
    """In a pull request the order of rollout is advice. When `syncing` it is about to happen, and nothing lowers it."""

    @cache
    def level_of(rule: str) -> str | None:
        policies = config.policies
        levels = policies.organisation_rules if policies.is_the_organisations(rule) else config.settings.rules
        return levels.get(deciding_pattern(levels, rule))

    graded = []
    for finding in findings:
        level = level_of(finding.rule) or finding.severity
        if syncing and finding.rule == "upgrade.ordering" and finding.consequence:
            level = "error"
        if level == finding.severity or (level == "error" and _is_an_error_already(finding.rule)):
            graded.append(finding)
        elif level == "error":
            graded.append(replace(finding, severity="error", downgrade=None))
        elif level == "warning":
            graded.append(replace(finding, severity="warning", downgrade="lowered"))
    return graded


def apply_exemptions(
    findings: Iterable[Finding], config: EffectiveConfig, earlier: Sequence[Exemption]
) -> tuple[list[Finding], set[Exemption]]:
    """An exempted finding stays, as a warning with its reason. Gives the exemptions that matched nothing too.

    `earlier` are the baseline's: deleting an expired one does not hand its findings down.
    """
    today, is_fixed = config.policies.today, cache(config.policies.is_the_organisations)
    exemptions = [*config.settings.exemptions, *(each for each in earlier if has_expired(each, today))]
    excused, unused = [], set(exemptions)
    for finding in findings:
        matches = [each for each in exemptions if covers(each, finding) and not is_fixed(finding.rule)]
        unused.difference_update(matches)
        if live := next((each for each in matches if not has_expired(each, today)), None):
            finding = replace(finding, severity="warning", downgrade="exempted", exempt=live.reason)
        elif matches:  # the baseline passed thanks to the exemption, so it cannot hand the finding down
            advice = f"{finding.help} Its exemption expired on {matches[0].expires}.".lstrip()
            finding = replace(finding, new=True, help=advice)
        excused.append(finding)
    return excused, unused


def settings_findings(config: EffectiveConfig, unused: set[Exemption], repository: Input) -> Iterator[Finding]:
    """About the commit's own settings, not those in force, or the commit that mends them could not pass."""

    def warning(rule: str, line: int | None, message: str, advice: str) -> Finding:
        return Finding(rule=rule, severity="warning", file=config.file, line=line, message=message, help=advice)

    for each in config.proposed.exemptions:
        if has_expired(each, config.policies.today):
            message = f"The exemption from {each.rule} expired on {each.expires}."
            yield warning("settings.exemption-expired", each.line, message, "Remove it, or give it a new date.")
        elif each in unused and "" in repository.paths:  # only a check of the whole repository can tell
            message = f"The exemption from {each.rule} matches no finding."
            advice = "Remove it, unless it waits for a change that is yet to merge."
            yield warning("settings.exemption-unused", each.line, message, advice)
    policies = replace(config.policies, repository=config.proposed_policies)
    for rule in config.proposed.rules:
        if not policies.knows(rule):
            message = f"`rules` names {rule}, which is no rule."
            yield warning("settings.unknown-rule", None, message, "`crdgate explain` lists the rules.")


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


def _is_an_error_already(rule: str) -> bool:
    """Then `error` asks for nothing new, and would only turn an uncertain finding into an alarm."""
    from crdgate.report.rules import find_rule

    known = None if rule.startswith("policy.") else find_rule(rule)
    return known is not None and known.severity == "error"
