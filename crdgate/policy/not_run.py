"""Warns of the policies that a cluster enforces with an engine that crdgate does not have."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from crdgate.core.fields import dig, items, mapping, text
from crdgate.core.findings import Finding, Problem
from crdgate.policy.subject import TargetContext
from crdgate.source.objects import Deployed

KYVERNO_CEL_GROUP, KYVERNO_GROUP = "policies.kyverno.io", "kyverno.io"
Spec = dict[str, Any]


def runs_on_admission(spec: Spec) -> bool:
    """For one of Kyverno's CEL policies."""
    return dig(spec, "evaluation", "admission", "enabled") is not False and dig(spec, "evaluation", "mode") != "JSON"


def validation_actions(spec: Spec) -> list[Any]:
    return items(spec, "validationActions") or ["Deny"]


# These tests look for the actions that let an object pass, since any other may be a variable.
def cel_policy_denies(spec: Spec) -> bool:
    return runs_on_admission(spec) and any(action not in ("Audit", "Warn") for action in validation_actions(spec))


def _rules_deny(spec: Spec) -> bool:
    """A rule's own action beats the policy's. An override sets one for some namespaces."""
    shared = [text(spec, "validationFailureAction"), *_overrides(spec, "validationFailureActionOverrides")]
    actions: list[str] = []
    for rule in items(spec, "rules"):
        for check in filter(None, (mapping(rule, "validate"), *items(rule, "verifyImages"))):
            actions += [own] if (own := text(check, "failureAction")) else shared
            actions += _overrides(check, "failureActionOverrides")
    return spec.get("admission") is not False and any(action.lower() not in ("", "audit") for action in actions)


def _overrides(holder: Any, field: str) -> list[str]:
    return [text(override, "action") for override in items(holder, field)]


def _constraint_denies(spec: Spec) -> bool:
    actions = [text(spec, "enforcementAction")]
    if actions == ["scoped"]:
        actions = [
            text(scoped, "action")
            for scoped in items(spec, "scopedEnforcementActions")
            for point in items(scoped, "enforcementPoints")
            if text(point, "name") not in ("audit.gatekeeper.sh", "gator.gatekeeper.sh")
        ]
    return any(action not in ("dryrun", "warn") for action in actions)


class _Engine(NamedTuple):
    name: str
    kinds: tuple[str, ...] | None  # None for all of the group
    denies: Callable[[Spec], bool]
    help: str


_ENGINES = {
    KYVERNO_GROUP: _Engine(
        "Kyverno", ("ClusterPolicy", "Policy"), _rules_deny, "Run `kyverno apply` too, or make it a ValidatingPolicy."
    ),
    KYVERNO_CEL_GROUP: _Engine(
        "Kyverno",
        ("ImageValidatingPolicy", "NamespacedImageValidatingPolicy"),
        cel_policy_denies,
        "Run `kyverno apply` too.",
    ),
    "constraints.gatekeeper.sh": _Engine("Gatekeeper", None, _constraint_denies, "Run `gator test` too."),
    "policies.kubewarden.io": _Engine(
        "Kubewarden",
        ("ClusterAdmissionPolicy", "AdmissionPolicy", "ClusterAdmissionPolicyGroup", "AdmissionPolicyGroup"),
        lambda spec: spec.get("mode") != "monitor",
        "Try `kubectl apply --dry-run=server`.",
    ),
}


def not_run_findings(context: TargetContext) -> Iterator[Finding]:
    for (group, kind), manifests in context.by_kind.items():
        engine = _ENGINES.get(group)
        if engine is None or (engine.kinds and kind not in engine.kinds):
            continue
        for manifest in manifests:
            if manifest.deployed is not Deployed.LEFTOVER and engine.denies(mapping(manifest.value, "spec")):
                message = (
                    f"The {engine.name} {kind} {manifest.name} was not run, since crdgate cannot run this kind of "
                    "policy. The cluster may deny objects that pass here."
                )
                problem = Problem("coverage.unresolved", ("metadata", "name"), message, engine.help, "warning")
                yield manifest.finding(problem, context.target)
