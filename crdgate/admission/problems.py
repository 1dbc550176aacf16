"""Puts an admission outcome into words: what will happen, and what to do."""

from collections.abc import Iterator

from crdgate.admission.outcome import UNRESOLVED, Dropped, Outcome
from crdgate.admission.suggest import nearest, rightful_parent
from crdgate.admission.words import listing
from crdgate.findings import Problem, format_path
from crdgate.schemas.model import Schema

DROPPED = "The API server would silently drop it, unless the client asks for strict validation."
RATCHETED = "The API server lets it through only while it stays as it is stored."


def describe(outcome: Outcome, kind: str, schema: Schema) -> Iterator[Problem]:
    for dropped in outcome.dropped:
        message = f"{format_path(dropped.path)} is not a field of {kind}. {DROPPED}"
        yield Problem("admission.unknown-field", dropped.path, message, _where_it_belongs(dropped, schema))
    for refusal in outcome.refusals:
        advice = refusal.help
        if refusal.rule == UNRESOLVED:
            consequence = "It was not checked."
        elif refusal.ratcheted:
            consequence = RATCHETED
        else:
            consequence = f"The API server would refuse this {kind}."
        if outcome.rules_blocked and refusal.blocks_rules:
            advice += " The CRD's validation rules are not checked until then."
        yield Problem(
            refusal.rule,
            refusal.path,
            sentence(refusal.cause, consequence),
            advice,
            "warning" if refusal.rule == UNRESOLVED or refusal.ratcheted else "error",
            new=not refusal.ratcheted,
            field=refusal.field,
        )


def sentence(cause: str, consequence: str) -> str:
    return f"{cause}{'' if cause.endswith(('.', '!', '?')) else '.'} {consequence}"


def _where_it_belongs(dropped: Dropped, root: Schema) -> str:
    name = str(dropped.path[-1])
    siblings = list(dropped.parent.properties.declared) if dropped.parent else []
    near = nearest(name, siblings)
    home = rightful_parent(root, dropped.path, dropped.value)
    if home is None and name in ("labels", "annotations", "name", "namespace") and len(dropped.path) == 1:
        home = ("metadata",)
    move = None if home is None else f"under {format_path(home)}" if home else "at the top level"
    if near:
        return f"Did you mean `{near}`?" + (f" There is also a `{name}` {move}." if move else "")
    if move:
        return f"`{name}` belongs {move}: check its indentation."
    if not siblings:
        return f"Remove it: {format_path(dropped.path[:-1]) or 'this kind'} declares no fields."
    return f"Remove it, or use a CRD version that has it. The fields here are {listing(sorted(siblings), 'and', 8)}."
