"""Finds the packs under some paths."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from crdgate.findings import CouldNotRun
from crdgate.limits import DEFAULT_LIMITS, Limits
from crdgate.manifests import read_manifests
from crdgate.policy.loading import load_pack, refuse_repeats

if TYPE_CHECKING:
    from crdgate.inputs import Input
    from crdgate.policy.model import Pack


def load_packs(sources: Iterable[Input], limits: Limits = DEFAULT_LIMITS) -> list[Pack]:
    packs: list[Pack] = []
    for source in sources:
        for path in source.files():
            shown, data = source.shown(path), source.tree.read(path, limits.file_bytes)
            manifests = read_manifests(shown, data, limits)
            if not manifests.objects:  # ValidatingAdmissionPolicies may lie among the packs
                packs += load_pack(shown, data, limits)
            elif fault := next((each for each in manifests.findings if each.fails), None):
                raise CouldNotRun(f"{shown}:{fault.line}: {fault.message}")
    if not packs:
        raise CouldNotRun("there is no policy pack in these paths.")
    refuse_repeats(packs)
    return packs
