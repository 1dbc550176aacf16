"""Whether the repository shows something that may give variables to a Kustomization as it is admitted."""

from collections.abc import Callable

from crdgate.core.fields import dig, items, text
from crdgate.render.model import ObjectIndex
from crdgate.source.objects import Manifest


def _hooks_flux(configuration: Manifest) -> bool:
    """Only if it names the group: policy engines register for every kind."""
    rules = (rule for webhook in items(configuration.value, "webhooks") for rule in items(webhook, "rules"))
    return any("kustomize.toolkit.fluxcd.io" in items(rule, "apiGroups") for rule in rules)


def _names_post_build(policy: Manifest) -> bool:
    return "postBuild" in str(policy.value.get("spec"))


def _mutates_post_build(policy: Manifest) -> bool:
    return any("postBuild" in str(dig(rule, "mutate")) for rule in items(policy.value, "spec", "rules"))


def _installs_webhook(release: Manifest) -> bool:
    """The webhook's configuration is in its chart, which may not be fetched."""
    names = text(release.value, "spec", "chart", "spec", "chart"), text(release.value, "spec", "chartRef", "name")
    return any(name.endswith("kustomize-mutating-webhook") for name in names)


_MUTATORS: list[tuple[str, str, Callable[[Manifest], bool]]] = [
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration", _hooks_flux),
    ("admissionregistration.k8s.io", "MutatingAdmissionPolicy", _names_post_build),
    ("policies.kyverno.io", "MutatingPolicy", _names_post_build),
    ("mutations.gatekeeper.sh", "Assign", _names_post_build),
    ("mutations.gatekeeper.sh", "ModifySet", _names_post_build),
    ("kyverno.io", "ClusterPolicy", _mutates_post_build),
    ("kyverno.io", "Policy", _mutates_post_build),
    ("helm.toolkit.fluxcd.io", "HelmRelease", _installs_webhook),
]


def may_add_variables(lookup: ObjectIndex) -> bool:
    return any(lookup.every(*mutator) for mutator in _MUTATORS)
