"""Policies and bindings, and the requests that they match.

A field of the wrong type counts as absent, since admission reports it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from crdgate.cel import CelCompileError, CelUnknownName
from crdgate.core.fields import items, mapping, text
from crdgate.core.findings import FieldPath, Problem, format_path
from crdgate.core.kube_version import NEWEST_BUNDLED_MINOR, KubeVersion
from crdgate.core.selectors import meets, requirements
from crdgate.policy.admission_policies.expressions import Expression, compile_policy_expression
from crdgate.policy.admission_policies.request import AdmissionRequest
from crdgate.policy.admission_policies.unknown import Unknown, peek
from crdgate.source.objects import Manifest

Maybe = bool | Unknown
GROUP = "admissionregistration.k8s.io"
POLICY, BINDING = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"


@dataclass(frozen=True, slots=True)
class PolicyValidation:
    expression: Expression
    message: str
    message_expression: Expression | None


class Binding:
    def __init__(self, manifest: Manifest) -> None:
        spec = mapping(manifest.value, "spec")
        self.manifest, self.name = manifest, manifest.name or ""
        self.policy = text(spec, "policyName")
        self.actions = items(spec, "validationActions")
        self.match = mapping(spec, "matchResources")
        self.param_ref = mapping(spec, "paramRef")
        self.unknown = unknown_in_spec(manifest)

    def covers(self, request: AdmissionRequest) -> Maybe:
        """Whether it applies to the request, apart from `match`."""
        return True

    def mutator(self, request: AdmissionRequest) -> Manifest | None:
        """A policy that may change the object before it is validated."""
        return None


class Policy:
    """A compiled ValidatingAdmissionPolicy. Its `problems` say why it cannot run."""

    enforcer = "The API server"
    inputs = ("object", "oldObject", "request", "namespaceObject", "authorizer")

    def __init__(self, manifest: Manifest, kube_version: KubeVersion) -> None:
        spec = mapping(manifest.value, "spec")
        self.manifest, self.name, self._kube_version = manifest, manifest.name or "", kube_version
        self.rule = f"policy.cluster.{self.name}"
        self.problems: list[Problem] = []
        self.match = mapping(spec, "matchConstraints")
        self.fails_closed = spec.get("failurePolicy") != "Ignore"
        self.param_version, self.param_kind = text(spec, "paramKind", "apiVersion"), text(spec, "paramKind", "kind")

        self._names = [*self.inputs, "params"] if self.param_kind else [*self.inputs]
        self._declared: list[str] = []
        self.conditions = self._compile_each("matchConditions", "expression")
        self._names.append("variables")
        self.variables: dict[str, Expression] = {}
        for index, variable in enumerate(items(spec, "variables")):
            if expression := self._compile("variables", index, "expression"):
                self.variables[text(variable, "name")] = expression
            self._declared.append(text(variable, "name"))
        self.annotations = self._compile_each("auditAnnotations", "valueExpression")
        self.validations: list[PolicyValidation] = []
        for index, validation in enumerate(items(spec, "validations")):
            expression = self._compile("validations", index, "expression")
            has_own = text(validation, "messageExpression").strip()
            message = self._compile("validations", index, "messageExpression") if has_own else None
            if expression:
                self.validations.append(PolicyValidation(expression, text(validation, "message").strip(), message))
        self.problems += [self._not_run(path, "is only set at apply time") for path in unknown_in_spec(manifest)]
        self.can_run = not self.problems

    def _compile_each(self, section: str, field: str) -> list[Expression]:
        count = len(items(self.manifest.value, "spec", section))
        return [compiled for index in range(count) if (compiled := self._compile(section, index, field))]

    def _compile(self, *steps: str | int) -> Expression | None:
        path = ("spec", *steps)
        if path in self.manifest.unknown:
            return None
        try:
            return compile_policy_expression(self._source(path), self._names, self._declared)
        except CelCompileError as error:
            self.problems.append(self._uncompiled(path, error))
            return None

    def _source(self, path: FieldPath) -> str:
        return text(self.manifest.value, *path)

    def _uncompiled(self, path: FieldPath, error: CelCompileError) -> Problem:
        if isinstance(error, CelUnknownName) and self._kube_version.minor > NEWEST_BUNDLED_MINOR:
            return self._not_run(path, f"may need a newer crdgate: {error}")
        message = f"{format_path(path)} does not compile: {error}. {self.enforcer} would refuse this policy."
        return Problem(self.rule, path, message, "Correct it. Until then the policy is not run.")

    def _not_run(self, path: FieldPath, reason: str) -> Problem:
        message = f"The policy {self.name} was not run, since {format_path(path)} {reason}."
        return Problem("coverage.unresolved", path, message, "Try `kubectl apply --dry-run=server`.", "warning")


def unknown_in_spec(manifest: Manifest) -> list[FieldPath]:
    """The first field, if any, that affects the verdict and is only set at apply time."""
    return [path for path in manifest.unknown if path[:1] == ("spec",) and path[-1] != "message"][:1]


class ResourceMatch(NamedTuple):
    version: str
    unknown: Unknown | None  # set if the match depends on an unknown value


def match(criteria: dict[str, Any], request: AdmissionRequest, namespace: Callable[[], Any]) -> ResourceMatch | None:
    """Tests a request against `matchConstraints` or `matchResources`. `namespace` returns its Namespace."""
    is_exact = criteria.get("matchPolicy") == "Exact"
    found: ResourceMatch | None = ResourceMatch(request.version, None)
    if rules := items(criteria, "resourceRules"):
        found = _match_rules(rules, request, is_exact)
    if found is None:
        return None
    excluded = _match_rules(items(criteria, "excludeResourceRules"), request, is_exact)
    results: list[Maybe] = [found.unknown or True, excluded is None or excluded.unknown or False]
    if selector := mapping(criteria, "objectSelector"):
        results.append(_any(selects(selector, value) for value in (request.object, request.old) if value is not None))
    if (selector := mapping(criteria, "namespaceSelector")) and request.namespace:
        results.append(selects(selector, request.object if request.is_namespace else namespace()))
    result = _all(results)
    return ResourceMatch(found.version, result if isinstance(result, Unknown) else None) if result else None


def selects(selector: dict[str, Any], value: Any) -> Maybe:
    return _all(
        label if isinstance(label, Unknown) else meets(label, operator, values)
        for key, operator, values in requirements(selector)
        for label in [peek(value, "metadata", "labels", key)]
    )


def _match_rules(rules: list[Any], request: AdmissionRequest, is_exact: bool) -> ResourceMatch | None:
    fitting = [(items(rule, "apiVersions"), result) for rule in rules if (result := _fits(rule, request))]
    if not fitting:
        return None
    matches = [(request.version, result) for versions, result in fitting if _has(versions, request.version)]
    if not is_exact:
        matches += [(v, result) for versions, result in fitting for v in request.other_versions if _has(versions, v)]
    if not matches:
        return None
    result = _any(result for _, result in matches)
    return ResourceMatch(matches[0][0], result if isinstance(result, Unknown) else None)


def _fits(rule: Any, request: AdmissionRequest) -> Maybe:
    """Whether a resource rule matches the request, apart from its version."""
    if not _has(items(rule, "apiGroups"), request.group) or not _has(items(rule, "operations"), request.operation):
        return False
    if text(rule, "scope") == ("Cluster" if request.subject.namespaced else "Namespaced"):
        return False
    resources = [resource.removesuffix("/*") for resource in items(rule, "resources") if type(resource) is str]
    kind = request.kind.lower()
    plurals = [request.subject.plural] if request.subject.plural else [f"{kind}s", f"{kind}es", f"{kind[:-1]}ies", kind]
    if not any(_has(resources, plural) for plural in plurals):
        return False
    if names := items(rule, "resourceNames"):
        return request.name if isinstance(request.name, Unknown) else request.name in names
    return True


def _has(listed: list[Any], value: str) -> bool:
    return value in listed or "*" in listed


def _all(results: Iterable[Maybe]) -> Maybe:
    undecided = [result for result in results if result is not True]
    return False not in undecided and next(iter(undecided), True)


def _any(results: Iterable[Maybe]) -> Maybe:
    undecided = [result for result in results if result is not False]
    return True in undecided or next(iter(undecided), False)
