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
        if level != "off":
            yield dataclasses.replace(finding, severity="error" if level == "error" else "warning")
