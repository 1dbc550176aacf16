"""A field whose new path is certain, so that `--fix` can move it."""

from typing import NamedTuple

from crdgate.core.findings import FieldPath, Problem, Rollout
from crdgate.source.objects import Manifest

DROPPED_FIELD_RULES = ("upgrade.field-pruned", "admission.unknown-field")  # what a move can fix


class FieldMove(NamedTuple):
    manifest: Manifest
    source: FieldPath
    destination: FieldPath
    rollout: Rollout | None = None  # None for a misspelt field


def moves_of(manifest: Manifest, problem: Problem) -> list[FieldMove]:
    return [FieldMove(manifest, source, destination, problem.rollout) for source, destination in problem.moves]
