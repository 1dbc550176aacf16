"""Reads policies and bindings. A field of the wrong type counts as absent, since admission reports it."""

from __future__ import annotations

from dataclasses import dataclass

from crdgate.cel import CelCompileError, CelUnknownName
from crdgate.core.fields import items, mapping, text
from crdgate.core.findings import FieldPath, Problem, format_path
from crdgate.core.kube_version import NEWEST_BUNDLED_MINOR, Release
from crdgate.policy.admission_policies.expressions import Expression, compile_policy_expression
from crdgate.source.objects import Manifest

GROUP = "admissionregistration.k8s.io"
POLICY, BINDING = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"
_INPUTS = ("object", "oldObject", "request", "namespaceObject", "authorizer")


@dataclass(frozen=True, slots=True)
class Validation:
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


class Policy:
    """It can be run only if it has no `problems`."""

    def __init__(self, manifest: Manifest, release: Release) -> None:
        spec = mapping(manifest.value, "spec")
        self.manifest, self.name, self._release = manifest, manifest.name or "", release
        self.rule = f"policy.cluster.{self.name}"
        self.problems: list[Problem] = []
        self.match = mapping(spec, "matchConstraints")
        self.fails_closed = spec.get("failurePolicy") != "Ignore"
        self.param_version, self.param_kind = text(spec, "paramKind", "apiVersion"), text(spec, "paramKind", "kind")

        self._names = [*_INPUTS, "params"] if self.param_kind else [*_INPUTS]
        self._declared: list[str] = []
        self.conditions = self._compile_each("matchConditions", "expression")
        self._names.append("variables")
        self.variables: dict[str, Expression] = {}
        for index, each in enumerate(items(spec, "variables")):
            if expression := self._compile("variables", index, "expression"):
                self.variables[text(each, "name")] = expression
            self._declared.append(text(each, "name"))
        self.annotations = self._compile_each("auditAnnotations", "valueExpression")
        self.validations: list[Validation] = []
        for index, each in enumerate(items(spec, "validations")):
            expression = self._compile("validations", index, "expression")
            has_own = text(each, "messageExpression").strip()
            message = self._compile("validations", index, "messageExpression") if has_own else None
            if expression:
                self.validations.append(Validation(expression, text(each, "message").strip(), message))
        self.problems += [self._not_run(path, "is only set at apply time") for path in unknown_in_spec(manifest)]

    def _compile_each(self, section: str, field: str) -> list[Expression]:
        count = len(items(self.manifest.value, "spec", section))
        return [each for index in range(count) if (each := self._compile(section, index, field))]

    def _compile(self, *steps: str | int) -> Expression | None:
        path = ("spec", *steps)
        if path in self.manifest.unknown:
            return None
        try:
            return compile_policy_expression(text(self.manifest.value, *path), self._names, self._declared)
        except CelCompileError as error:
            if isinstance(error, CelUnknownName) and self._release.minor > NEWEST_BUNDLED_MINOR:
                self.problems.append(self._not_run(path, f"may need a newer crdgate: {error}"))
            else:
                message = f"{format_path(path)} does not compile: {error}. The API server would refuse this policy."
                self.problems.append(Problem(self.rule, path, message, "Correct it. Until then the policy is not run."))
            return None

    def _not_run(self, path: FieldPath, reason: str) -> Problem:
        message = f"The policy {self.name} was not run, since {format_path(path)} {reason}."
        return Problem("coverage.unresolved", path, message, "Try `kubectl apply --dry-run=server`.", "warning")


def unknown_in_spec(manifest: Manifest) -> list[FieldPath]:
    """The first field that bears on a verdict and is only set at apply time, if there is one."""
    return [path for path in manifest.unknown if path[:1] == ("spec",) and path[-1] != "message"][:1]
