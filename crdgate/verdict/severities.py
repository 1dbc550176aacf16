"""The `rules` setting: a repository raises, lowers or turns off a rule."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping

from crdgate.findings import Finding


def names_rule(pattern: str, rule: str) -> bool:
    return rule.startswith(pattern[:-1]) if pattern.endswith("*") else rule == pattern


def with_severities(findings: Iterable[Finding], rules: Mapping[str, str]) -> Iterator[Finding]:
    """The longest id that matches decides."""
    patterns = sorted(rules, key=lambda pattern: (not pattern.endswith("*"), len(pattern)), reverse=True)
    for finding in findings:
        level = next((rules[pattern] for pattern in patterns if names_rule(pattern, finding.rule)), finding.severity)
        if level == "error" and finding.severity != "error" and _warns_out_of_doubt(finding):
            yield finding
        elif level != "off":
            yield dataclasses.replace(finding, severity="error" if level == "error" else "warning")


def _warns_out_of_doubt(finding: Finding) -> bool:
    """Its rule is an error already, so `error` asks for nothing new, and would only turn a doubt into an alarm."""
    from crdgate.rules import find_rule

    rule = None if finding.rule.startswith("policy.") else find_rule(finding.rule)
    return rule is not None and rule.severity == "error"
