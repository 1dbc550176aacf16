"""Takes an object through every bound policy, and words what comes of it."""

from __future__ import annotations

from functools import partial

from crdgate.core.fields import items
from crdgate.core.findings import Finding, Problem, Severity, format_path
from crdgate.policy.admission_policies.doubt import Doubt, Doubts
from crdgate.policy.admission_policies.lookup import Lookup
from crdgate.policy.admission_policies.matching import match
from crdgate.policy.admission_policies.model import BINDING, GROUP, POLICY, Binding, Policy, unknown_in_spec
from crdgate.policy.admission_policies.request import Request
from crdgate.policy.admission_policies.validator import Failure, Validator, Verdicts, in_doubt
from crdgate.policy.subject import Subject, World
from crdgate.source.objects import Manifest

_EXEMPT = {
    GROUP: (POLICY, BINDING, "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"),
    "authentication.k8s.io": ("TokenReview", "SelfSubjectReview"),
    "authorization.k8s.io": (
        "SubjectAccessReview",
        "LocalSubjectAccessReview",
        "SelfSubjectAccessReview",
        "SelfSubjectRulesReview",
    ),
}


class AdmissionPolicies:
    def __init__(self, sources: list[Manifest], world: World) -> None:
        """`sources` holds policies, bindings, params and Namespaces. The first of a name wins."""
        self._world, self._met = world, Doubts()
        self._lookup = Lookup(sources, world, self._met)
        self._policies = {name: Policy(each, world.cluster.release) for name, each in _named(sources, POLICY).items()}
        self._bindings = [Binding(each) for each in _named(sources, BINDING).values()]
        self._bound = [
            (policy, binding)
            for binding in self._bindings
            if (policy := self._policies.get(binding.policy)) and items(policy.match, "resourceRules")
            if not policy.problems and not unknown_in_spec(binding.manifest)
        ]

    def check(self, subject: Subject) -> list[Problem]:
        if subject.manifest.kind in _EXEMPT.get(subject.manifest.group, ()):
            return []
        request = Request(subject, self._world, self._met)
        problems = [
            _not_checked(policy, verdict) if isinstance(verdict, Doubt) else _failed(policy, binding, verdict, request)
            for policy, binding in self._bound
            for verdict in self._verdicts(policy, binding, request)
        ]
        return list(dict.fromkeys(problems))

    def neighbours(self) -> set[tuple[str, str]]:
        """The groups and kinds of the other objects that a policy may read."""
        params = {(policy.param_version.rpartition("/")[0], policy.param_kind) for policy, _ in self._bound}
        return {("", "Namespace"), *params}

    def findings(self) -> list[Finding]:
        """What is wrong with the policies and bindings themselves."""
        found = [(policy.manifest, problem) for policy in self._policies.values() for problem in policy.problems]
        for binding in self._bindings:
            if unknown := unknown_in_spec(binding.manifest):
                path, reason = unknown[0], f"{format_path(unknown[0])} is only set at apply time"
                advice = "Try `kubectl apply --dry-run=server`."
            elif binding.policy not in self._policies:
                path, reason = ("spec", "policyName"), f"its policy {binding.policy} is not known"
                advice = "Correct the name, add the policy to the repository, or give the target a snapshot."
            else:
                continue
            message = f"The binding {binding.name} was not run, since {reason}."
            found.append((binding.manifest, Problem("coverage.unresolved", path, message, advice, "warning")))
        return [manifest.finding(problem, self._world.target) for manifest, problem in found]

    def _verdicts(self, policy: Policy, binding: Binding, request: Request) -> Verdicts:
        namespace = partial(self._lookup.namespace, request)
        constrained = match(policy.match, request, namespace)
        bound = constrained and match(binding.match, request, namespace)
        if not constrained or not bound:
            return []
        params = self._lookup.params(policy, binding, request)
        verdicts: Verdicts = []
        if policy.fails_closed and params.error:
            verdicts.append(Failure(f"failed to configure binding: {params.error}", (), True, always_denies=True))
        if policy.fails_closed and params.doubt:
            verdicts.append(params.doubt)
        inputs = request.inputs(constrained.version) | {"namespaceObject": namespace()}
        for value in params.values:
            found = Validator(policy, request, inputs | {"params": value}).verdicts()
            verdicts += in_doubt(found, value if isinstance(value, Doubt) else None)
        return in_doubt(verdicts, constrained.doubt or bound.doubt)


def _named(sources: list[Manifest], kind: str) -> dict[str, Manifest]:
    named: dict[str, Manifest] = {}
    for each in sources:
        if (each.group, each.kind) == (GROUP, kind) and each.name:
            named.setdefault(each.name, each)
    return named


def _not_checked(policy: Policy, doubt: Doubt) -> Problem:
    message = f"The policy {policy.name} was not checked, since its verdict depends on {doubt.about}."
    return Problem("coverage.unresolved", (), message, doubt.help, "warning", once=True)


def _failed(policy: Policy, binding: Binding, failure: Failure, request: Request) -> Problem:
    denies = failure.always_denies or "Deny" in binding.actions
    action = "deny" if denies else "warn of" if "Warn" in binding.actions else "audit"
    message = f"The API server would {action} this object: {failure.message}"
    advice = f"See the {POLICY} {policy.name} in {policy.manifest.origin.file}, and its binding {binding.name}."
    if failure.is_error:
        advice += " An error counts as a failure, since its failurePolicy is Fail."
    severity: Severity = "error" if denies else "warning"
    return Problem(policy.rule, failure.path, message, advice, severity, secret=request.kind == "Secret")
