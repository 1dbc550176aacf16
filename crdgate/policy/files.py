"""Finds the packs under some paths."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from crdgate.findings import CouldNotRun
from crdgate.limits import DEFAULT_LIMITS, Limits
from crdgate.policy.loading import load_pack, refuse_repeats

if TYPE_CHECKING:
    from crdgate.inputs import Input
    from crdgate.policy.model import Pack


def load_packs(sources: Iterable[Input], limits: Limits = DEFAULT_LIMITS) -> list[Pack]:
    packs: list[Pack] = []
    for source in sources:
        for path in source.files():
            packs += load_pack(source.shown(path), source.tree.read(path, limits.file_bytes), limits)
    if not packs:
        raise CouldNotRun("there is no policy pack in these paths.")
    refuse_repeats(packs)
    return packs
