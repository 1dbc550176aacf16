"""What a report says about a fix."""

from collections import defaultdict
from collections.abc import Iterator

from crdgate.core.findings import format_path
from crdgate.upgrade.fix.plan import Plan
from crdgate.upgrade.losses import ROLLOUT_ADVICE


def refusal_notes(plan: Plan) -> list[str]:
    notes = []
    for refusal in plan.refusals:
        manifest, source = refusal.move.manifest, format_path(refusal.move.source)
        notes.append(f"Not fixed: {source} of {manifest.kind} {manifest.name} in {manifest.place}: {refusal.reason}.")
    return list(dict.fromkeys(notes))


def change_notes(plan: Plan) -> Iterator[str]:
    if not plan.changes:
        yield "No file was changed."
        return
    moves = defaultdict(set)
    for move in plan.made:
        moves[move.manifest.kind, format_path(move.source)].add(format_path(move.destination))
    told = (f"{source} to {to} ({kind})" for (kind, source), all_to in sorted(moves.items()) for to in sorted(all_to))
    yield f"Changed {', '.join(plan.changes)}: moved {', '.join(told)}."
    yield from dict.fromkeys(f"About the rollout. {ROLLOUT_ADVICE[move.rollout]}" for move in plan.made if move.rollout)
