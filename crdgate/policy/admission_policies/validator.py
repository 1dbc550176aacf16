"""Runs one policy on one request, with one of its params."""

from __future__ import annotations

from typing import Any, NamedTuple

from crdgate.cel import Budget
from crdgate.cel.errors import CostExceeded, NoSuchKey
from crdgate.core.findings import FieldPath
from crdgate.policy.admission_policies.expressions import Activation, EvalError, Expression, field_of
from crdgate.policy.admission_policies.model import Policy, PolicyValidation
from crdgate.policy.admission_policies.request import AdmissionRequest, may_be_defaulted
from crdgate.policy.admission_policies.unknown import Unknown

_CONDITIONS_BUDGET = 2_500_000
_LONGEST_MESSAGE = 5 * 1024
_OUT_OF_BUDGET = "validation failed due to running out of cost budget, no further validation rules will be run"


class PolicyFailure(NamedTuple):
    message: str
    path: FieldPath = ()
    is_error: bool = False  # it counts because of failurePolicy
    always_denies: bool = False  # whatever the binding's actions


Verdicts = list[PolicyFailure | Unknown]


def unless_unknown(verdicts: Verdicts, unknown: Unknown | None) -> Verdicts:
    """Replaces failures with `unknown` if the policy may not apply. What passes still passes."""
    return [unknown] if unknown and verdicts else verdicts


class PolicyValidator:
    def __init__(self, policy: Policy, request: AdmissionRequest, inputs: dict[str, Any]) -> None:
        self.policy, self.request, self.inputs = policy, request, inputs
        self.is_secret = "Secret" in (request.kind, policy.param_kind)

    def verdicts(self) -> Verdicts:
        matched = self._matches(self.policy.conditions)
        if isinstance(matched, list):
            return matched
        unknown = matched if isinstance(matched, Unknown) else None
        return unless_unknown([*self._validate(), *self._annotate()], unknown) if matched else []

    def _matches(self, conditions: list[Expression]) -> bool | Unknown | Verdicts:
        """Whether the request meets the conditions, or the verdicts if one of them ends in an error."""
        cel = self._condition_activation()
        results = [(condition, self._run(cel, condition)) for condition in conditions]
        if cel.budget.left < 0:
            return self._error(_OUT_OF_BUDGET)
        if any(result is False for _, result in results):
            return False
        unknown = next((result for _, result in results if type(result) is Unknown), None)
        failed = [self._reason(condition, result) for condition, result in results if type(result) is EvalError]
        if failed:
            return unless_unknown(self._error(failed[0] if len(failed) == 1 else f"[{', '.join(failed)}]"), unknown)
        return unknown or True

    def _condition_activation(self) -> Activation:
        return self._activation(Budget(_CONDITIONS_BUDGET), namespaceObject=None)

    def _validate(self) -> Verdicts:
        cel = self._activation(Budget())
        verdicts: Verdicts = []
        for validation in self.policy.validations:
            expression = validation.expression
            result = self._run(cel, expression)
            if cel.budget.left < 0:
                return self._error(_OUT_OF_BUDGET)
            if type(result) is Unknown:
                verdicts += [result]
            elif type(result) is EvalError:
                is_costly = isinstance(result.error, CostExceeded)
                path = () if is_costly else self._field(expression)
                verdicts += self._failed_validation(self._reason(expression, result), path)
            elif result is not True:
                verdicts.append(PolicyFailure(self._message(validation, cel.budget.left), self._field(expression)))
        return verdicts

    def _annotate(self) -> Verdicts:
        """An audit annotation that fails denies the request."""
        if not self.policy.fails_closed or not self.policy.annotations:
            return []
        cel = self._activation(Budget())
        results = [(audit, self._run(cel, audit)) for audit in self.policy.annotations]
        return [
            PolicyFailure(self._reason(audit, got), (), True, True) for audit, got in results if type(got) is EvalError
        ]

    def _activation(self, budget: Budget, **changed: Any) -> Activation:
        return Activation(self.inputs | changed, self.policy.variables, self.request.log, budget)

    def _run(self, cel: Activation, expression: Expression) -> Any:
        result = cel.run(expression)
        if type(result) is EvalError and isinstance(result.error, NoSuchKey):
            key = result.error.key
            if may_be_defaulted(self.request.subject, self.request.crd, key):
                field = "a field" if self.is_secret else f"the field {key}"
                return Unknown(f"{field}, which is not set and which the server may default", "Set it in the manifest.")
        return result

    def _error(self, message: str, path: FieldPath = ()) -> Verdicts:
        return [PolicyFailure(message, path, is_error=True)] if self.policy.fails_closed else []

    def _failed_validation(self, message: str, path: FieldPath) -> Verdicts:
        """The verdicts on a validation that ends in an error."""
        return self._error(message, path)

    def _reason(self, expression: Expression, failed: EvalError) -> str:
        reason = "not shown, since it may quote a Secret" if self.is_secret else str(failed.error)
        return f"expression '{_one_line(expression.source)}' resulted in error: {reason}"

    def _message(self, validation: PolicyValidation, budget: int) -> str:
        if validation.message_expression and not self.is_secret:
            result = self._activation(Budget(budget)).run(validation.message_expression)
            message = result.strip() if type(result) is str else ""
            if message and "\n" not in message and len(message.encode(errors="replace")) <= _LONGEST_MESSAGE:
                return message
        return validation.message or f"failed expression: {_one_line(validation.expression.source)}"

    def _field(self, expression: Expression) -> FieldPath:
        budget = Budget()

        def fails(value: Any) -> bool:
            return self._activation(budget, object=value).run(expression) is not True

        return field_of(expression, self.policy.variables, self.inputs["object"], fails, self.request.log)


def _one_line(source: str) -> str:
    return " ".join(line.strip() for line in source.strip().splitlines())
