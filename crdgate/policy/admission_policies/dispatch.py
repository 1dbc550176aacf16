"""Takes an object through every bound policy, and words what comes of it."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from crdgate.core.fields import items, mapping, text
from crdgate.core.findings import Finding, Problem, Severity, format_path
from crdgate.policy.admission_policies.defaults import NAME_LABEL
from crdgate.policy.admission_policies.model import (
    BINDING,
    GROUP,
    POLICY,
    Binding,
    Policy,
    match,
    selects,
    unknown_in_spec,
)
from crdgate.policy.admission_policies.request import AdmissionRequest, policy_view
from crdgate.policy.admission_policies.unknown import PartialObject, Unknown, UnknownLog
from crdgate.policy.admission_policies.validator import PolicyFailure, PolicyValidator, Verdicts, unless_unknown
from crdgate.policy.subject import Subject, TargetContext
from crdgate.source.objects import Manifest

_ADD_IT = "Add it to the repository, or give the target a snapshot: see `crdgate snapshot --help`."
_Index = dict[str | None, dict[str | None, list[Manifest]]]  # by namespace, then name


class _Params(NamedTuple):
    values: list[Any]  # the policy runs once for each
    error: str = ""  # the binding is misconfigured
    doubt: Unknown | None = None  # it may be


class _ObjectLookup:
    def __init__(self, sources: list[Manifest], world: TargetContext, met: UnknownLog) -> None:
        self._sources, self._world, self._met = sources, world, met
        self._indexes: dict[tuple[str, str], _Index] = {}
        self._views: dict[Manifest, Any] = {}
        # A snapshot holds only the params that its own bindings select.
        self._recorded = [
            Binding(source) for source in sources if source.kind == BINDING and self._is_from_snapshot(source)
        ]

    def namespace(self, request: AdmissionRequest) -> Any:
        name = request.namespace
        if request.is_namespace or name is None:
            return None
        if isinstance(name, Unknown):
            return PartialObject({}, self._met, name)
        if found := self._index("", "Namespace").get(None, {}).get(name):
            return self._choose(found, request)
        doubt = Unknown(f"the Namespace {name}, which is not in the repository or a snapshot", _ADD_IT)
        metadata = {"name": name, "labels": PartialObject({NAME_LABEL: name}, self._met, doubt)}
        return PartialObject({"metadata": PartialObject(metadata, self._met, doubt)}, self._met, doubt)

    def params(self, policy: Policy, binding: Binding, request: AdmissionRequest) -> _Params:
        reference, kind = binding.param_ref, policy.param_kind
        if not kind or not reference:
            return _Params([None])
        group, _, version = policy.param_version.rpartition("/")
        index, cluster = self._index(group, kind), self._world.cluster
        known = cluster.catalog.crd(group, kind) or cluster.builtins.find(group, version, kind)
        namespace: Any = text(reference, "namespace") or None
        if known.namespaced if known else namespace or any(index):
            namespace = namespace or request.namespace
            if namespace is None:
                return _Params(
                    [], "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources"
                )
        elif namespace:
            return _Params([], "paramRef.namespace must not be provided for a cluster-scoped `paramKind`")

        doubt = namespace if isinstance(namespace, Unknown) else None
        if not doubt and (values := self._select(index.get(namespace, {}), reference, request)):
            return _Params(values)
        may_be_placed_later = namespace and self._select(index.get(None, {}), reference, request)
        if not doubt and (may_be_placed_later or not known or not self._knows_all(policy, binding)):
            which = f"{kind} {text(reference, 'name')}".strip() + (f" in {namespace}" if namespace else "")
            doubt = Unknown(f"its params ({which}), which are not in the repository or a snapshot", _ADD_IT)
        is_needed = reference.get("parameterNotFoundAction") != "Allow"
        if doubt:
            return _Params([doubt], doubt=doubt if is_needed else None)
        return _Params(
            [], "no params found for policy binding with `Deny` parameterNotFoundAction" if is_needed else ""
        )

    def _is_from_snapshot(self, source: Manifest) -> bool:
        """No document wrote it, and the target does not deploy it."""
        return not source.origin.trace(()) and source not in self._world.by_kind.get((source.group, source.kind), ())

    def _knows_all(self, policy: Policy, binding: Binding) -> bool:
        if not self._world.has_snapshot or (policy.param_version, policy.param_kind) == ("v1", "Secret"):
            return False
        return any((other.policy, other.param_ref) == (binding.policy, binding.param_ref) for other in self._recorded)

    def _select(
        self, named: dict[str | None, list[Manifest]], reference: dict[str, Any], request: AdmissionRequest
    ) -> list[Any]:
        if name := text(reference, "name"):
            return [self._choose(named[name], request)] if name in named else []
        values = [self._choose(copies, request) for copies in named.values()]
        answers = [(value, selects(mapping(reference, "selector"), value)) for value in values]
        return [value if answer is True else answer for value, answer in answers if answer]

    def _choose(self, copies: list[Manifest], request: AdmissionRequest) -> Any:
        """Overlays may define one object several times."""
        near = [copy for copy in copies if copy.place == request.subject.manifest.place] or copies
        first = near[0]
        if any(copy.value != first.value for copy in near[1:]):
            about = f"the {first.kind} {first.name}, which the repository defines in more than one way"
            return Unknown(about, "Give each cluster a target of its own in .crdgate.yaml.")
        if first not in self._views:
            subject, crd = self._world.subject(first), self._world.cluster.catalog.crd(first.group, first.kind)
            self._views[first] = policy_view(subject, subject.object, crd, self._met)
        return self._views[first]

    def _index(self, group: str, kind: str) -> _Index:
        """The target's own objects come after the other sources, but before a snapshot's."""
        if (group, kind) not in self._indexes:
            own = self._world.by_kind.get((group, kind), [])
            ranked = [source for source in self._sources if (source.group, source.kind) == (group, kind)]
            is_own, recorded = set(own), set(filter(self._is_from_snapshot, ranked))
            index: _Index = {}
            for manifest in dict.fromkeys((*(source for source in ranked if source not in recorded), *own, *ranked)):
                is_placed = (
                    self._world.cluster.is_namespaced(manifest) and ("metadata", "namespace") not in manifest.unknown
                )
                copies = index.setdefault(manifest.namespace if is_placed else None, {}).setdefault(manifest.name, [])
                if not copies or (manifest in is_own and copies[0] in is_own):
                    copies.append(manifest)
            self._indexes[group, kind] = index
        return self._indexes[group, kind]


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
    def __init__(self, sources: list[Manifest], world: TargetContext) -> None:
        """`sources` holds policies, bindings, params and Namespaces. The first of a name wins."""
        self._world, self._met = world, UnknownLog()
        self._lookup = _ObjectLookup(sources, world, self._met)
        self._policies = {
            name: Policy(manifest, world.cluster.kube_version) for name, manifest in _named(sources, POLICY).items()
        }
        self._bindings = [Binding(manifest) for manifest in _named(sources, BINDING).values()]
        self._bound = [
            (policy, binding)
            for binding in self._bindings
            if (policy := self._policies.get(binding.policy)) and items(policy.match, "resourceRules")
            if not policy.problems and not unknown_in_spec(binding.manifest)
        ]

    def check(self, subject: Subject) -> list[Problem]:
        if subject.manifest.kind in _EXEMPT.get(subject.manifest.group, ()):
            return []
        request = AdmissionRequest(subject, self._world, self._met)
        problems = [
            _not_checked(policy, verdict)
            if isinstance(verdict, Unknown)
            else _failed(policy, binding, verdict, request)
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

    def _verdicts(self, policy: Policy, binding: Binding, request: AdmissionRequest) -> Verdicts:
        namespace = partial(self._lookup.namespace, request)
        constrained = match(policy.match, request, namespace)
        bound = constrained and match(binding.match, request, namespace)
        if not constrained or not bound:
            return []
        params = self._lookup.params(policy, binding, request)
        verdicts: Verdicts = []
        if policy.fails_closed and params.error:
            verdicts.append(PolicyFailure(f"failed to configure binding: {params.error}", (), True, always_denies=True))
        if policy.fails_closed and params.doubt:
            verdicts.append(params.doubt)
        inputs = request.inputs(constrained.version) | {"namespaceObject": namespace()}
        for value in params.values:
            found = PolicyValidator(policy, request, inputs | {"params": value}).verdicts()
            verdicts += unless_unknown(found, value if isinstance(value, Unknown) else None)
        return unless_unknown(verdicts, constrained.doubt or bound.doubt)


def _named(sources: list[Manifest], kind: str) -> dict[str, Manifest]:
    named: dict[str, Manifest] = {}
    for source in sources:
        if (source.group, source.kind) == (GROUP, kind) and source.name:
            named.setdefault(source.name, source)
    return named


def _not_checked(policy: Policy, doubt: Unknown) -> Problem:
    message = f"The policy {policy.name} was not checked, since its verdict depends on {doubt.about}."
    return Problem("coverage.unresolved", (), message, doubt.help, "warning", once=True)


def _failed(policy: Policy, binding: Binding, failure: PolicyFailure, request: AdmissionRequest) -> Problem:
    denies = failure.always_denies or "Deny" in binding.actions
    action = "deny" if denies else "warn of" if "Warn" in binding.actions else "audit"
    message = f"The API server would {action} this object: {failure.message}"
    advice = f"See the {POLICY} {policy.name} in {policy.manifest.origin.file}, and its binding {binding.name}."
    if failure.is_error:
        advice += " An error counts as a failure, since its failurePolicy is Fail."
    severity: Severity = "error" if denies else "warning"
    return Problem(policy.rule, failure.path, message, advice, severity, secret=request.kind == "Secret")
