"""The rules of packs as `crdgate explain`, the rule reference and the dashboard show them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import yaml

from crdgate.core.fields import items, value_at
from crdgate.policy.model import Example, Pack, PackRule
from crdgate.report import rules
from crdgate.source.objects import Manifest

ADMISSION_GROUP = "admissionregistration.k8s.io"


def explanations(packs: list[Pack]) -> list[rules.Rule]:
    return [_explained(rule) for pack in packs for rule in pack.rules]


def describe_packs(packs: list[Pack]) -> Iterator[tuple[rules.Rule, Any]]:
    """Each rule, with its definition. An example that holds a Secret is left out."""
    for rule in (rule for pack in packs for rule in pack.rules):
        explained = _explained(rule)
        bad, good = ("" if "kind: Secret" in text else text for text in (explained.bad, explained.good))
        yield replace(explained, bad=bad, good=good), rule.source.value


def bound_policies(sources: Iterable[Manifest]) -> Iterator[tuple[rules.Rule, Manifest]]:
    """The ValidatingAdmissionPolicies that a binding names. The first of a name wins."""
    named: dict[tuple[str, str | None], Manifest] = {}
    for source in sources:
        if source.group == ADMISSION_GROUP and source.name:
            named.setdefault((source.kind, source.name), source)
    actions: dict[str, set[str]] = {}
    for (kind, _), source in named.items():
        if kind == "ValidatingAdmissionPolicyBinding":
            name = str(value_at(source.value, ("spec", "policyName")))
            actions.setdefault(name, set()).update(map(str, items(source.value, "spec", "validationActions")))
    for name, bound_actions in actions.items():
        if policy := named.get(("ValidatingAdmissionPolicy", name)):
            yield _explained_policy(policy, bound_actions), policy


def _explained(rule: PackRule) -> rules.Rule:
    why = list(dict.fromkeys(case.message for case in rule.cases if case.message))
    if rule.enforce_from:
        why.append(f"It only warns until {rule.enforce_from}.")
    why += [f"Checked against {source.repository} {source.release}." for source in rule.checked_against]
    advice = dict.fromkeys(case.help for case in rule.cases if case.help)
    first = {example.passes: example for example in reversed(rule.examples)}
    bad, good = (_example_yaml(first[passes]) if passes in first else "" for passes in (False, True))
    return rules.Rule(
        id=rule.full_id,
        severity=rule.severity,
        summary=rule.summary,
        why=" ".join(why) or rule.summary,
        fix=" ".join(advice) or "Change the object to fit the rule.",
        bad=bad,
        good=good,
    )


class _PlainDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _example_yaml(example: Example) -> str:
    stored = [("# stored\n", example.old)] if example.old else []
    documents = [*stored, ("# applied\n" if stored else "", example.object), *(("", other) for other in example.others)]
    return "---\n".join(
        title + yaml.dump(value, Dumper=_PlainDumper, sort_keys=False, default_flow_style=None, width=100)
        for title, value in documents
    )


def _explained_policy(policy: Manifest, actions: set[str]) -> rules.Rule:
    validations = [validation for validation in items(policy.value, "spec", "validations") if type(validation) is dict]
    messages = [validation["message"].strip() for validation in validations if type(validation.get("message")) is str]
    tests = [f"`{' '.join(str(validation.get('expression')).split())}`" for validation in validations]
    why = f"This is a ValidatingAdmissionPolicy, bound with {' and '.join(sorted(actions)) or 'nothing'}."
    return rules.Rule(
        id=f"policy.cluster.{policy.name}",
        severity="error" if "Deny" in actions else "warning",
        summary=messages[0] if messages else f"Objects must pass the admission policy {policy.name}.",
        why=f"{why} It requires {', '.join(tests)}." if tests else why,
        fix="Change the object as the policy's message says.",
    )
