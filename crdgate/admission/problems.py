"""Puts an admission outcome into words: what will happen, and what to do."""

import dataclasses
import re
from collections.abc import Iterator

from crdgate.admission.consequences import consequence_of
from crdgate.admission.messages import listing, nearest, rightful_parent
from crdgate.admission.outcome import UNRESOLVED, Dropped, Outcome
from crdgate.core.findings import Problem, format_path
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.model import Schema

_DROPPED = "The API server would silently drop it, unless the client asks for strict validation."
RATCHETED = "The API server lets it through only while it stays as it is stored."


def describe(outcome: Outcome, kind: str, schema: Schema, if_dropped: str = _DROPPED) -> Iterator[Problem]:
    """`if_dropped` says what becomes of an unknown field."""
    for dropped in outcome.dropped:
        yield _unknown_field(dropped, outcome, kind, schema, if_dropped)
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
            downgrade="ratcheted" if refusal.ratcheted else None,
        )


def sentence(cause: str, consequence: str) -> str:
    return f"{cause}{'' if cause.endswith(('.', '!', '?')) else '.'} {consequence}"


def _unknown_field(dropped: Dropped, outcome: Outcome, kind: str, root: Schema, fate: str) -> Problem:
    siblings = list(dropped.parent.properties.declared) if dropped.parent else []
    near = _near_name(str(dropped.path[-1]), siblings)
    loss = consequence_of(dropped.path, dropped.value, near, outcome.stored)
    cause = f"{format_path(dropped.path)} is not a field of {kind}. {fate}"
    return Problem(
        "admission.unknown-field",
        dropped.path,
        f"This {kind} {loss.effect}: {cause}" if loss else cause,
        _where_it_belongs(dropped, root, siblings, near),
        consequence=loss.topic if loss else None,
        moves=((dropped.path, (*dropped.path[:-1], near)),) if near and _is_sure(dropped, root, siblings, near) else (),
    )


def _is_sure(dropped: Dropped, root: Schema, siblings: list[str], near: str) -> bool:
    """One slip of the hand from this field alone, and no field of that very name elsewhere."""
    name = str(dropped.path[-1]).lower()
    close = [each for each in siblings if _is_one_slip(name, each.lower())]
    return close == [near] and rightful_parent(root, dropped.path, dropped.value) is None


def _is_one_slip(typed: str, meant: str) -> bool:
    """A letter left out or added, or two swapped. A letter for another is too often another word."""
    at = next((index for index, pair in enumerate(zip(typed, meant, strict=False)) if pair[0] != pair[1]), None)
    if at is None:
        return abs(len(typed) - len(meant)) <= 1
    typed, meant = typed[at:], meant[at:]
    return typed[1:] == meant or typed == meant[1:] or typed[1::-1] + typed[2:] == meant


def _near_name(name: str, siblings: list[str]) -> str | None:
    # Swapped letters, as in `tsl`, leave too little of a short name for `nearest`.
    return nearest(name, siblings) or next((each for each in siblings if sorted(each) == sorted(name)), None)


def _where_it_belongs(dropped: Dropped, root: Schema, siblings: list[str], near: str | None) -> str:
    name = str(dropped.path[-1])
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


_FIELDS = ("data", "stringData", "type", "immutable", "metadata", "spec", "labels", "annotations", "name", "namespace")
_is_key = re.compile(r"[-._a-zA-Z0-9]+").fullmatch


def without_secret_keys(problem: Problem) -> Problem:
    path = problem.path
    if len(path) == 1 and problem.rule == "admission.unknown-field" and not nearest(str(path[0]), _FIELDS):
        stand_in = "A key"
    elif len(path) > 1 and path[0] in ("data", "stringData") and not _is_key(str(path[1])):
        stand_in = f"An entry of {path[0]}"
    else:
        return problem
    message = problem.message.replace(format_path(path), stand_in, 1)
    advice = "Check this line's quotes and indentation." if str(path[-1]) in problem.help else problem.help
    return dataclasses.replace(problem, message=message, help=advice, field=path[:-1] or ("data",), secret=True)


def describe_unenforced(
    intended: Outcome, actual: Outcome, kind: str, schema: Schema, kube_version: KubeVersion
) -> Iterator[Problem]:
    """`intended` is by the CRD as written, `actual` by what the server keeps of it. Tells what only the first has."""
    ignores = f"Kubernetes {kube_version} ignores this part of the CRD, so the API server will store"
    told = {each.path for each in actual.dropped}
    kept = Outcome({}, [each for each in intended.dropped if each.path not in told])
    yield from describe(kept, kind, schema, f"{ignores} it, to no effect.")
    told |= {each.path for each in actual.refusals}
    consequence = f"{ignores} this {kind} rather than refuse it, and the operator may fail on it."
    for refusal in intended.refusals:
        if refusal.path not in told and refusal.rule != UNRESOLVED:
            message = sentence(refusal.cause, consequence)
            yield Problem(refusal.rule, refusal.path, message, refusal.help, field=refusal.field)
