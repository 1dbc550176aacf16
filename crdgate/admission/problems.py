"""Puts an admission outcome into words: what will happen, and what to do."""

from collections.abc import Iterator

from crdgate.admission.outcome import Dropped, Outcome
from crdgate.admission.suggest import nearest, rightful_parent
from crdgate.admission.words import listing
from crdgate.findings import Problem, format_path
from crdgate.schemas.model import Schema

DROPPED = "The API server would silently drop it, unless the client asks for strict validation."


def describe(outcome: Outcome, kind: str, schema: Schema) -> Iterator[Problem]:
    for dropped in outcome.dropped:
        message = f"{format_path(dropped.path)} is not a field of {kind}. {DROPPED}"
        yield Problem("admission.unknown-field", dropped.path, message, _where_it_belongs(dropped, schema))
    for refusal in outcome.refusals:
        message = f"{refusal.cause}. The API server would refuse this {kind}."
        yield Problem(refusal.rule, refusal.path, message, refusal.help, field=refusal.field)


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
