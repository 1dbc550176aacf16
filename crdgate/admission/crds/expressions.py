"""Compiles one expression of a rule, and says in a CRD author's terms why it cannot be."""

from typing import NamedTuple

from crdgate.admission.crds.declarations import Subject
from crdgate.admission.suggest import nearest
from crdgate.cel.errors import CelCompileError, CelUnknownName
from crdgate.cel.typecheck import Analysis, analyse
from crdgate.cel.typecheck.checker import CelTooNew
from crdgate.cel.typecheck.types import CelUndefinedField, optional_of
from crdgate.core.kube_version import NEWEST_BUNDLED_MINOR

_MOST_REMEMBERED = 20_000


class Fault(NamedTuple):
    complaint: str
    advice: str


_remembered: dict[tuple[str, int, int, bool], Analysis | Fault | None] = {}


def compile_expression(source: str, subject: Subject, minor: int, *, optional_old: bool) -> Analysis | Fault | None:
    """`minor` is the version of the CEL environment. Gives None if that is too new to tell."""
    key = source, subject.fingerprint, minor, optional_old
    if key in _remembered:
        return _remembered[key]
    kind = subject.declared.type
    variables = {"self": kind, "oldSelf": optional_of(kind) if optional_old else kind}
    result: Analysis | Fault | None
    try:
        result = analyse(source, variables, subject.declared, minor)
    except CelCompileError as error:
        result = None if minor > NEWEST_BUNDLED_MINOR and isinstance(error, CelUnknownName) else _explain(error, source)
    if len(_remembered) >= _MOST_REMEMBERED:
        _remembered.clear()
    _remembered[key] = result
    return result


def _explain(error: CelCompileError, source: str) -> Fault:
    if isinstance(error, CelTooNew):
        complaint = f"uses {error.what}, which a new rule may use only from Kubernetes 1.{error.since + 1}"
        return Fault(complaint, "Write the rule without it. A server takes only what its previous release can run.")
    advice = "Correct the expression."
    if isinstance(error, CelUndefinedField):
        near = nearest(error.name, error.known)
        advice = (
            f"Did you mean {near}?" if near else "A rule sees only the fields that the schema declares with a type."
        )
    around = " ".join(source[max(0, error.offset - 25) : error.offset + 25].split())
    return Fault(f"does not compile: {error}, near `{around}`", advice)
