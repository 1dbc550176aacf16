"""Faults by a part of the CRD that an old server ignores: it stores the object, and the operator meets them."""

from collections.abc import Iterator

from crdgate.admission.outcome import UNRESOLVED, Outcome
from crdgate.admission.problems import describe, sentence
from crdgate.core.findings import Problem
from crdgate.core.kube_version import Release
from crdgate.schemas.model import Schema


def describe_unenforced(
    intended: Outcome, actual: Outcome, kind: str, schema: Schema, release: Release
) -> Iterator[Problem]:
    """`intended` is by the CRD as written, `actual` by what the server keeps of it. Tells what only the first has."""
    ignores = f"Kubernetes {release} ignores this part of the CRD, so the API server will store"
    told = {each.path for each in actual.dropped}
    kept = Outcome({}, [each for each in intended.dropped if each.path not in told])
    yield from describe(kept, kind, schema, f"{ignores} it, to no effect.")
    told |= {each.path for each in actual.refusals}
    consequence = f"{ignores} this {kind} rather than refuse it, and the operator may fail on it."
    for refusal in intended.refusals:
        if refusal.path not in told and refusal.rule != UNRESOLVED:
            message = sentence(refusal.cause, consequence)
            yield Problem(refusal.rule, refusal.path, message, refusal.help, field=refusal.field)
