"""A commit's survey serves again, as when it has become the baseline, if nothing but the commit went into it."""

from __future__ import annotations

from collections.abc import Hashable

from crdgate.config import Settings
from crdgate.inputs import Input
from crdgate.memory import Memory
from crdgate.survey import Means, Revision, Survey, take_survey
from crdgate.trees import GitTree

_KEPT = 3  # a head and its baselines
_BYTES_AN_OBJECT = 100  # the objects themselves are weighed where they are read


def recall_survey(revision: Revision, settings: Settings, means: Means, memory: Memory) -> Survey:
    tree = revision.inputs[0].tree
    if not isinstance(tree, GitTree) or revision != Revision([Input(tree)]) or means.shared or means.catalog:
        return take_survey(revision, settings, means)
    key = tree.commit, repr((settings, means.release, means.remotes, means.downloads.fetch))
    known: dict[Hashable, Survey] = dict(memory.get("surveys") or {})
    survey = known.pop(key, None)
    if survey is None:
        asked = means.downloads.asked
        survey = take_survey(revision, settings, means)
        # A snapshot or a download may be another next time, and a renderer that failed may do better.
        if means.downloads.asked > asked or any(each.snapshot or each.unreached for each in survey.targets.values()):
            return survey
    known = dict([*known.items(), (key, survey)][-_KEPT:])
    objects = sum(len(target.manifests) for each in known.values() for target in each.targets.values())
    memory.keep("surveys", known, objects * _BYTES_AN_OBJECT)
    return survey
