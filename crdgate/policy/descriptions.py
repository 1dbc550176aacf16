"""Explanations of users' own rules that are fit to store and to show to others."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from crdgate.policy.explanations import explanations
from crdgate.policy.model import Pack
from crdgate.report.rules import Rule
from crdgate.source.objects import Manifest, value_at

ADMISSION_GROUP = "admissionregistration.k8s.io"


def describe_packs(packs: list[Pack]) -> Iterator[tuple[Rule, Any]]:
    """Each rule, with its definition. An example that holds a Secret is left out."""
    rules = (rule for pack in packs for rule in pack.rules)
    for told, rule in zip(explanations(packs), rules, strict=True):
        bad, good = ("" if "kind: Secret" in text else text for text in (told.bad, told.good))
        yield replace(told, bad=bad, good=good), rule.source.value


def bound_policies(sources: Iterable[Manifest]) -> Iterator[tuple[Rule, Manifest]]:
    """The ValidatingAdmissionPolicies that a binding names. The first of a name wins."""
    named: dict[tuple[str, str | None], Manifest] = {}
    for each in sources:
        if each.group == ADMISSION_GROUP and each.name:
            named.setdefault((each.kind, each.name), each)
    actions: dict[str, set[str]] = {}
    for (kind, _), each in named.items():
        if kind == "ValidatingAdmissionPolicyBinding":
            name = str(value_at(each.value, ("spec", "policyName")))
            actions.setdefault(name, set()).update(map(str, _listed(each, "validationActions")))
    for name, asked in actions.items():
        if policy := named.get(("ValidatingAdmissionPolicy", name)):
            yield _explained(policy, asked), policy


def _explained(policy: Manifest, actions: set[str]) -> Rule:
    validations = [each for each in _listed(policy, "validations") if type(each) is dict]
    messages = [each["message"].strip() for each in validations if type(each.get("message")) is str]
    tests = [f"`{' '.join(str(each.get('expression')).split())}`" for each in validations]
    why = f"This is a ValidatingAdmissionPolicy, bound with {' and '.join(sorted(actions)) or 'nothing'}."
    return Rule(
        id=f"policy.cluster.{policy.name}",
        severity="error" if "Deny" in actions else "warning",
        summary=messages[0] if messages else f"Objects must pass the admission policy {policy.name}.",
        why=f"{why} It requires {', '.join(tests)}." if tests else why,
        fix="Change the object as the policy's message says.",
    )


def _listed(manifest: Manifest, field: str) -> list[Any]:
    found = value_at(manifest.value, ("spec", field))
    return found if type(found) is list else []
