"""The `rules` setting: a repository raises, lowers or turns off a rule."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from crdgate.findings import Finding


def names_rule(pattern: str, rule: str) -> bool:
    return rule.startswith(pattern[:-1]) if pattern.endswith("*") else rule == pattern


def deciding_pattern(rules: Mapping[str, str], rule: str) -> str:
    """The longest id that matches, or an empty one."""
    matching = (pattern for pattern in rules if names_rule(pattern, rule))
    return max(matching, key=lambda pattern: (not pattern.endswith("*"), len(pattern)), default="")


def with_severities(findings: Iterable[Finding], rules: Mapping[str, str]) -> Iterator[Finding]:
    level_of = cache(lambda rule: rules.get(deciding_pattern(rules, rule)))
    for finding in findings:
        level = level_of(finding.rule) or finding.severity
        if level == finding.severity or (level == "error" and _warns_out_of_doubt(finding)):
            yield finding
        elif level == "error":
            yield dataclasses.replace(finding, severity="error", downgrade=None)
        elif level == "warning":
            yield dataclasses.replace(finding, severity="warning", downgrade="lowered")


def _warns_out_of_doubt(finding: Finding) -> bool:
    """Its rule is an error already, so `error` asks for nothing new, and would only turn a doubt into an alarm."""
    from crdgate.rules import find_rule

    rule = None if finding.rule.startswith("policy.") else find_rule(finding.rule)
    return rule is not None and rule.severity == "error"
