"""What each rule means. A family of rules is one YAML file in families/, named as their ids begin.

To add a rule, add its entry, with the fields of `Rule`, and write docs/rules.md again with
`crdgate explain --markdown`. The tests run its examples: `bad` must give the rule, `good` no finding.
An example is checked beside example-crd.yaml.
"""

import functools
from dataclasses import dataclass
from importlib.resources import files

import yaml

from crdgate.core.findings import Severity

_HERE = files(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    id: str
    severity: Severity = "error"
    summary: str
    why: str  # what happens, and why
    fix: str
    bad: str = ""
    good: str = ""


def families() -> list[str]:
    names = (entry.name for entry in (_HERE / "families").iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def all_rules() -> list[Rule]:
    return [rule for family in families() for rule in _load(family)]


def find_rule(rule_id: str) -> Rule | None:
    return next((rule for rule in rules_under(rule_id) if rule.id == rule_id), None)


def rules_under(prefix: str) -> list[Rule]:
    """The rules whose id is `prefix`, or goes on from it after a dot."""
    return [
        rule
        for family in families()
        if _is_under(prefix, family) or _is_under(family, prefix)
        for rule in _load(family)
        if _is_under(rule.id, prefix)
    ]


def example_crd() -> str:
    """The CRD of the Cache kind that the examples use."""
    return (_HERE / "example-crd.yaml").read_text(encoding="utf-8")


def _is_under(name: str, prefix: str) -> bool:
    return f"{name}.".startswith(f"{prefix}.")


@functools.cache
def _load(family: str) -> tuple[Rule, ...]:
    entries = yaml.safe_load((_HERE / "families" / f"{family}.yaml").read_text(encoding="utf-8"))
    return tuple(Rule(**entry) for entry in entries)
