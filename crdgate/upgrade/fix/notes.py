"""What a report says about a fix."""

from collections import defaultdict
from collections.abc import Iterator

from crdgate.findings import Result, format_path
from crdgate.upgrade.fix.plan import Plan


def refusal_notes(plan: Plan) -> list[str]:
    notes = []
    for refusal in plan.refusals:
        manifest, source = refusal.move.manifest, format_path(refusal.move.source)
        notes.append(f"Not fixed: {source} of {manifest.kind} {manifest.name} in {manifest.place}: {refusal.reason}.")
    return list(dict.fromkeys(notes))


def change_notes(plan: Plan, before: Result) -> Iterator[str]:
    if not plan.changes:
        yield "No file was changed."
        return
    moves = defaultdict(set)
    for move in plan.made:
        moves[move.manifest.kind, format_path(move.source)].add(format_path(move.destination))
    told = (f"{source} to {to} ({kind})" for (kind, source), all_to in sorted(moves.items()) for to in sorted(all_to))
    yield f"Changed {', '.join(plan.changes)}: moved {', '.join(told)}."
    # The finding is on the parent where all of its children moved.
    fields = {(move.manifest.kind, format_path(path)) for move in plan.made for path in (move.source, move.source[:-1])}
    pruned = (each for each in before.findings if each.rule == "upgrade.field-pruned")
    fixed = (each for each in pruned if (each.kind, each.field) in fields)
    yield from dict.fromkeys(f"About the rollout. {_order(each.help)}" for each in fixed if each.help)


def _order(help: str) -> str:
    """The help without its first sentence, if that only advises this fix."""
    return help.partition("--fix")[2].partition(". ")[2] or help
